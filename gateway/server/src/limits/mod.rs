//! How much each caller may do: calls in a time, calls at once, bytes held, budgets and blocks.

mod account;
mod blocks;
mod budget;
mod in_flight;
mod rate;

pub(crate) use account::{Account, ListedAccount, hide_claims_in_old_accounts, is_claim};
pub(crate) use blocks::{Block, Blocked, Blocks, Party};
pub(crate) use budget::Reservation;
pub(crate) use in_flight::{InFlightLimiter, Permit};
pub(crate) use rate::{RateLimiters, Traffic, count_shared};
