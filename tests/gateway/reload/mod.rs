//! Changes to the configuration while the gateway runs.

mod sighup;
mod watch;
