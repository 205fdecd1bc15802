//! Pinned definitions: the lock file, and how the gateway enforces it.

mod argument_schemas;
mod check;
mod flawed_lists;
mod flawed_schemas;
mod order;
mod own_session;
mod pin_command;
mod review;
mod rollback;
mod server_changes;
mod session_tools;
mod skills;
mod upgrade;
mod validate_rules;
