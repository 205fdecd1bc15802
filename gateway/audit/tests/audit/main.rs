//! The audit crate, through its public API.
#![cfg(test)]

mod chain;
mod format;
mod key_rotation;
mod maintenance;
mod refusal_limiter;
mod round_trip;
mod samples;
mod search;
mod support;
mod values;
mod verify;
