//! The audit trail, its commands, and telemetry.

mod collector;
mod disk;
mod durability;
mod files;
mod floods;
mod format_1;
mod incidents;
mod log;
mod metrics;
mod privacy;
mod records;
mod search;
mod spans;
mod tampering;
pub mod trail;
