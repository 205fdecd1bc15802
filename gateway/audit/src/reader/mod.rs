//! Reading, searching and verifying a trail.

mod error;
mod filter;
mod last_record;
mod lines;
mod newest;
mod notes;
mod search;
mod stored_record;
mod trail_reader;
mod verify;

pub use error::TrailError;
pub use filter::Filter;
pub use last_record::last_record;
pub use lines::Progress;
pub use newest::RecentRecords;
pub use notes::Note;
pub use stored_record::StoredRecord;
pub use trail_reader::TrailReader;
pub use verify::{ChainReport, Flaw, verify};
