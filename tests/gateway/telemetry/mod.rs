//! Logs, metrics and traces.

mod collector_endpoint;
mod log;
mod metrics;
mod server_health;
mod spans;
