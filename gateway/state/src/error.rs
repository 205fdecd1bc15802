//! The errors of the store, and of the limits that are kept in it.

use std::time::Duration;

use mcp_pep_policy::Denial;

/// Why the store cannot be used. Each text completes a sentence that begins with "The gateway".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use its store")]
    Unavailable,
    /// The store did not answer in time, so a change may have been made.
    #[error("cannot use its store")]
    Timeout,
    #[error("has lost the data in its store, and waits for an admin to accept that")]
    Lost,
    #[error(
        "has lost its list of used DPoP proofs, and accepts only proofs issued more than 10 seconds after the loss"
    )]
    ProofsLost,
    #[error("does not have the keys with which this budget was charged")]
    KeysMismatch,
}

/// Why a rate limit or a budget does not let a call through.
#[derive(Debug)]
pub enum LimitError {
    RateLimited {
        limit: String,
        retry_after: Duration,
    },
    BudgetExhausted {
        budget: String,
        remaining: String,
        /// When the call would fit. This is `None` if the call is larger than the whole budget.
        retry_after: Option<Duration>,
    },
    /// The limit is keyed by a claim that the token lacks.
    Denied(Denial),
    Store(StoreError),
}

impl From<Denial> for LimitError {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<StoreError> for LimitError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
