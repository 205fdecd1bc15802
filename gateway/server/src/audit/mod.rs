//! The audit trail: JSON Lines, chained by hashes and signed at intervals.

mod chain;
mod fields;
mod flood;
mod folder;
mod keeper;
mod newest;
mod output;
mod policy_text;
mod reader;
mod reserve;
mod search;
mod trail;
mod verify;

pub(crate) use fields::{LongLists, caller_fields, note_subscriptions, note_values, shortened};
pub(crate) use flood::{Flood, RefusalKind};
pub(crate) use keeper::Keeper;
pub(crate) use newest::Newest;
pub(crate) use policy_text::PolicyText;
pub use reader::{Progress, Record, TrailError, TrailReader};
pub(crate) use reserve::Reserve;
pub use search::Filter;
pub(crate) use trail::{Recorded, Trail};
pub use verify::{ChainReport, Flaw, verify};
