//! Budgets: their accounts in the store, and charging calls to them.

mod account;
mod charge;
mod ledger;
mod migration;
mod ranking;

pub use account::{Account, ListedAccount, is_claim};
pub use charge::Reservation;
pub use ledger::Ledger;
pub use migration::migrate_old_accounts;
pub use ranking::{AccountSource, RankedAccount, Ranking, RankingProgress, SharedRanking};
