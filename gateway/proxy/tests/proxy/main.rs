//! The proxy, through `serve`, with a trail and a store in a temporary folder and mock upstreams.
#![cfg(test)]

mod budgets;
mod credentials;
mod forwarding;
mod mock;
mod outcomes;
mod responses;
mod support;
mod trace_context;
