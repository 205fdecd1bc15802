//! Logs, metrics and traces.

pub mod collector;
mod log;
mod metrics;
mod spans;
