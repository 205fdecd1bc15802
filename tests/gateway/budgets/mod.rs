//! Budgets, and the accounts that they keep. Most tests run against both stores.

mod account_keys;
mod spending;
