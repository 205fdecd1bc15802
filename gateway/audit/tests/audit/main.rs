//! The audit crate, through its public API.
#![cfg(test)]

mod activity;
mod chain;
mod format;
mod key_rotation;
mod maintenance;
mod newest;
mod refusal_limiter;
mod report;
mod round_trip;
mod samples;
mod search;
mod support;
mod timed_lines;
mod values;
mod verify;
