//! Changes to the configuration while the gateway runs.

mod list_changed;
mod sighup;
mod watch;
