//! Logs, metrics and traces. None of them ever holds a token, an argument or a result.

mod endpoint;
mod export;
mod export_client;
mod log;
mod metrics;
mod repeats;

pub(crate) use export::Tracing;
pub(crate) use log::set_log_level;
pub use log::{ServingLog, init_log, init_serving_log};
pub(crate) use metrics::Metrics;
pub(crate) use repeats::report_repeats;
