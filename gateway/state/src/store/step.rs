//! The steps that a change to the store is made of.

use mcp_pep_policy::Amount;

/// What a step checks or writes. Each `expires` is in milliseconds since the epoch.
#[derive(Clone, Debug)]
pub enum Action {
    /// Fails unless the key has this value, or with `None` has none.
    Expect(Option<String>),
    /// Fails if the space has this many entries, unless the key is one of them.
    ExpectRoom(usize),
    /// Writes the entry, in place of any other under its key.
    Put { value: String, expires: i64 },
    /// Writes the entry, unless the one under its key already lasts until `expires`.
    Keep { value: String, expires: i64 },
    /// Removes the entry.
    Delete,
    /// Removes the whole space.
    Clear,
    /// Removes the entries that expire first, until the space has at most this many.
    Trim(usize),
    /// Adds to the key's amount. Fails if the space's amounts would add up to more than `max`.
    Spend {
        amount: Amount,
        max: Amount,
        expires: i64,
    },
    /// Subtracts from the key's amount, down to zero at most.
    Refund(Amount),
}

/// An action on one key of one space.
#[derive(Clone, Debug)]
pub struct Step {
    pub(super) space: String,
    pub(super) key: String,
    pub(super) action: Action,
}

impl Action {
    pub fn at(self, space: impl Into<String>, key: impl Into<String>) -> Step {
        Step {
            space: space.into(),
            key: key.into(),
            action: self,
        }
    }

    /// A `Put` with no value, for an entry whose presence is all that matters.
    pub(crate) fn put_empty(expires: i64) -> Self {
        Self::Put {
            value: String::new(),
            expires,
        }
    }

    /// A `Keep` with no value, for an entry whose presence is all that matters.
    pub(crate) fn keep_empty(expires: i64) -> Self {
        Self::Keep {
            value: String::new(),
            expires,
        }
    }
}

/// The outcome of a list of steps. The error is the index of the first step that failed. Every step
/// that can fail is checked before any step writes.
pub type Applied = Result<(), usize>;

/// Whether a list of steps is written, or only checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Commit,
    /// Checks the steps and writes nothing.
    Try,
}

/// Writes an amount as an entry's value. All amounts have one width, so that they compare as text.
pub(super) fn encode_amount(amount: Amount) -> String {
    format!("{:039}", amount.0)
}

/// Reads an entry's value as an amount. A damaged value counts as the largest amount, so that it
/// refills no budget.
pub fn decode_amount(text: &str) -> Amount {
    Amount(text.parse().unwrap_or(u128::MAX))
}
