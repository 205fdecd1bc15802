//! The audit trail: typed records as JSON Lines, chained by hashes and signed at intervals.

pub mod activity;
mod folder;
mod format;
pub mod policy_text;
pub mod reader;
pub mod record;
pub mod report;
pub mod writer;
