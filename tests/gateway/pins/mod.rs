//! Pinned definitions: the lock file, and how the gateway enforces it.

mod argument_schemas;
mod check;
mod pin_command;
mod server_changes;
