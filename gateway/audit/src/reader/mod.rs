//! Reading, searching and verifying a trail.

mod blocks;
mod chain_report;
mod error;
mod filter;
mod follower;
mod last_record;
mod lines;
mod newest;
mod notes;
mod outcomes;
mod period;
mod position;
mod prefilter;
mod public_keys;
mod search;
mod stored_record;
mod trail_reader;
mod verify;

pub use chain_report::{ChainReport, Flaw, KeyChange};
pub use error::TrailError;
pub use filter::Filter;
pub(crate) use follower::Follower;
pub(crate) use last_record::last_checkpoint;
pub use last_record::last_record;
pub use lines::Progress;
pub use newest::{NewestFirst, Stop};
pub use notes::Note;
pub use outcomes::{CallEnd, OutcomeSearch};
pub use period::{Period, parse_time};
pub use position::{Cursor, Position};
pub use prefilter::Prefilter;
pub use stored_record::StoredRecord;
pub use trail_reader::TrailReader;
pub use verify::verify;
