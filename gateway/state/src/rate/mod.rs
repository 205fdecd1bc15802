//! The token buckets behind a policy's `rate_limits`: in memory, or shared through Redis.

mod key;
mod limiter;
mod local;
mod shared;
mod traffic;

pub use local::RateLimiters;
pub use shared::count_shared;
pub use traffic::Traffic;
