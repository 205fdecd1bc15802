//! The audit trail and its commands.

mod disk;
mod durability;
mod files;
mod format_1;
mod incidents;
mod privacy;
mod records;
mod refusal_floods;
mod report;
mod search;
mod tampering;
