//! Reading, searching and verifying a trail.

mod lines;
mod newest;
mod search;
mod verify;

pub use lines::last_record;
pub use lines::{Progress, StoredRecord, TrailError, TrailReader};
pub use newest::RecentRecords;
pub use search::Filter;
pub use verify::{ChainReport, Flaw, verify};
