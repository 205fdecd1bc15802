//! Logs, metrics and traces.

mod log;
mod metrics;
mod spans;
