//! Rate limits, deadlines, and the limits on sizes, memory and connections.

mod connections;
mod deadlines;
mod per_caller;
mod rate_limits;
mod settings;
