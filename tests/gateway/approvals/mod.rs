//! Calls that wait for a person to approve them. Most tests run against both stores.

mod approvers;
mod elicitation;
mod held_calls;
mod multi_round_calls;
mod self_and_same;
mod settled;
mod votes;
mod warnings;
mod webhook;
