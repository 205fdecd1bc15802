//! Writing the trail.
//!
//! A record is added to the chain in memory (`trail`, `chain`). The writer thread moves it to the
//! open file (`flush`, `output`), while its call waits (`commit`). The maintenance thread syncs,
//! rotates and removes files. Only these two threads use the disk while calls are served, so a disk
//! that stalls holds up no other work.

mod chain;
mod commit;
mod flush;
mod maintenance;
mod metrics;
mod output;
mod refusal_limiter;
mod reserve;
mod retention;
mod rotation;
mod settings;
mod trail;

pub use commit::TrailUnavailable;
pub use maintenance::Maintenance;
pub use metrics::AuditMetrics;
pub use refusal_limiter::{RefusalKind, RefusalLimiter};
pub use reserve::DiskReserve;
pub use settings::AuditConfig;
pub use trail::Trail;
