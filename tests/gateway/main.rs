//! Black-box tests: each one starts the real binary, on loopback ports of its own.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::string_slice
)]
#![allow(unreachable_pub)]

mod approvals;
mod audit;
mod authorizers;
mod budgets;
mod cli;
mod console;
mod credentials;
mod docs;
mod endpoints;
mod history;
mod limits;
mod listener;
mod pins;
mod policy;
mod protocol;
mod red_team;
mod reload;
mod results;
mod sign_in;
mod store;
mod support;
mod teams;
mod telemetry;
mod tokens;
mod upstreams;
mod user_credentials;
