//! Reading, searching and verifying a trail.

mod error;
mod filter;
mod last_record;
mod lines;
mod newest;
mod notes;
mod public_keys;
mod search;
mod stored_record;
mod trail_reader;
mod verify;

pub use error::TrailError;
pub use filter::Filter;
pub(crate) use last_record::last_checkpoint;
pub use last_record::last_record;
pub use lines::Progress;
pub use newest::RecentRecords;
pub use notes::Note;
pub use stored_record::StoredRecord;
pub use trail_reader::TrailReader;
pub use verify::{ChainReport, Flaw, KeyChange, verify};
