//! Pins, and the commands for whoever edits policy.

mod arguments;
mod cases;
pub mod catalog;
mod changes;
mod check;
mod closed_pipe;
mod explain;
mod first_steps;
mod pin;
mod readings;
mod shadow;
