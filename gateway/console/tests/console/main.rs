//! The console, through `respond`, with a store and a trail in a temporary folder.
#![cfg(test)]

mod approvals;
mod blocks;
mod budgets;
mod decisions;
mod escaping;
mod headers;
mod history;
mod overview;
mod own_activity;
mod roles;
mod sessions;
mod sign_in;
mod support;
mod tokens;
