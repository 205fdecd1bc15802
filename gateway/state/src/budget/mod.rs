//! Budgets: their accounts in the store, and charging calls to them.

mod account;
mod charge;

pub use account::hide_claims_in_old_accounts;
pub use account::{Account, Ledger, ListedAccount, is_claim};
pub use charge::Reservation;
