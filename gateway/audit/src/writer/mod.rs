//! Writing the trail.

mod chain;
mod maintenance;
mod metrics;
mod output;
mod refusal_limiter;
mod reserve;
mod settings;
mod trail;

pub use maintenance::Maintenance;
pub use metrics::AuditMetrics;
pub use refusal_limiter::{RefusalKind, RefusalLimiter};
pub use reserve::DiskReserve;
pub use settings::AuditConfig;
pub use trail::{Trail, TrailUnavailable};
