//! Metrics and spans of calls. None of them ever has a token, an argument or a result.

mod metrics;
mod propagation;
mod trace;

pub use metrics::ProxyMetrics;
pub(crate) use metrics::{Labels, Timings};
pub(crate) use propagation::TRACE_HEADERS;
#[cfg(feature = "fuzzing")]
pub(crate) use propagation::remote_span;
pub(crate) use trace::{Failure, Trace, USUAL_ATTRIBUTES};
