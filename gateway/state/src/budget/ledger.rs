//! What an account has spent, and when each part of it comes back.

use std::collections::BTreeMap;

use mcp_pep_policy::{Amount, Budget};

use crate::store::{NEVER, decode_amount};

/// The amounts that an account has spent, soonest to expire first.
pub struct Ledger(Vec<Slice>);

/// What was spent in one slice of time. Its key in the store is its expiry.
pub(super) struct Slice {
    pub(super) expires: i64,
    pub(super) spent: Amount,
}

impl Slice {
    /// The key of the slice with this expiry. All keys have one width, so that they sort by time.
    pub(super) fn key(expires: i64) -> String {
        format!("{expires:015}")
    }

    pub(super) fn parse(key: &str, value: &str) -> Self {
        Self {
            expires: key.parse().unwrap_or(NEVER),
            spent: decode_amount(value),
        }
    }
}

impl Ledger {
    /// Reads the entries of an account's space.
    pub(super) fn parse(entries: &BTreeMap<String, String>) -> Self {
        let slices = entries.iter().map(|(key, value)| Slice::parse(key, value));
        Self(slices.collect())
    }

    pub fn spent(&self) -> Amount {
        let mut total = Amount::default();
        for slice in &self.0 {
            total = total.plus(slice.spent);
        }
        total
    }

    /// When the next part of what was spent comes back.
    pub fn next_return(&self) -> Option<i64> {
        let next = self
            .0
            .iter()
            .find(|slice| slice.spent > Amount::default())?;
        Some(next.expires)
    }

    /// When enough has come back for `amount` to fit in the budget, if ever.
    pub(super) fn available_at(&self, budget: &Budget, amount: Amount) -> Option<i64> {
        let mut needed = self.spent().plus(amount);
        for slice in &self.0 {
            needed = needed.minus(slice.spent);
            if needed <= budget.max {
                return Some(slice.expires);
            }
        }
        None
    }
}
