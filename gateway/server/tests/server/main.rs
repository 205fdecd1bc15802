//! The server crate, through its public API.
#![cfg(test)]

mod defaults;
mod endpoints;
mod errors;
mod support;
mod tables;
