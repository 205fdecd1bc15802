//! The audit trail: JSON Lines, chained by hashes and signed at intervals.

mod chain;
mod fields;
mod folder;
mod maintenance;
mod newest;
mod output;
mod policy_text;
mod reader;
mod refusal_limiter;
mod reserve;
mod search;
mod trail;
mod verify;

pub(crate) use fields::{LongLists, caller_fields, note_subscriptions, note_values, truncated};
pub(crate) use maintenance::Maintenance;
pub(crate) use newest::RecentRecords;
pub(crate) use policy_text::PolicyText;
pub use reader::{Progress, Record, TrailError, TrailReader};
pub(crate) use refusal_limiter::{RefusalKind, RefusalLimiter};
pub(crate) use reserve::DiskReserve;
pub use search::Filter;
pub(crate) use trail::{Recorded, Trail};
pub use verify::{ChainReport, Flaw, verify};
