//! The stores, and what lives in them: approvals, budgets, blocks, rate limits, handles, tasks,
//! history, and what people have authorized and connected.

pub mod access;
pub mod approval;
pub mod blocks;
pub mod budget;
pub mod caller_space;
pub mod error;
pub mod findings;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod history;
pub mod metrics;
pub mod ownership;
pub mod proofs;
pub mod rate;
pub mod sightings;
pub mod store;
pub mod sync;
