//! Servers behind `command:`.

mod caller_isolation;
mod confinement;
mod demo_server;
mod discovery;
mod example_policy;
mod launch;
mod messages;
mod open_files;
mod process_pool;
mod start_failures;
mod stream_ends;
mod termination;
mod unreadable_lines;
