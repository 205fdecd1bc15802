//! The common crate, through its public API.
#![cfg(test)]

mod body;
mod encoding;
mod file_stamp;
mod id;
mod metrics;
mod output_queue;
mod peer;
mod socket;
mod support;
mod text;
