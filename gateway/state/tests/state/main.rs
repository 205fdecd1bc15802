//! The state crate, through its public API, on SQLite in a temporary folder.
#![cfg(test)]

mod approvals;
mod atomicity;
mod blocks;
mod budgets;
mod expiry;
mod findings;
mod history;
mod loss;
mod ownership;
mod paging;
mod proofs;
mod ranking;
mod rate_limits;
mod rounds;
mod support;
