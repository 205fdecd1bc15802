//! A verified token.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use mcp_pep_policy::Caller;

use super::claims::{ValidatedClaims, matches_audience};
use super::possession::Binding;
use crate::caller::CallerId;
use crate::issuer::Key;

/// A verified token and what it says. Nothing in it belongs to a server, so several backends may
/// share one.
pub struct Identity {
    pub token: Arc<[u8]>,
    pub token_id: TokenId,
    pub caller: Caller,
    pub caller_id: CallerId,
    pub expires: Timestamp,
    pub(super) binding: Binding,
    verified_by: VerifiedBy,
}

/// Stands for a token and its claims within this process. A backend caches what it derives from
/// the token under this id, which stays the same when the token is introspected again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenId(u64);

pub(super) enum VerifiedBy {
    Signature(Arc<Key>),
    /// The issuer said that the token is active, which is believed until this time.
    Introspection(Timestamp),
}

impl Identity {
    pub(super) fn new(token: &[u8], accepted: ValidatedClaims, verified_by: VerifiedBy) -> Self {
        static NEXT_TOKEN_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            token: token.into(),
            token_id: TokenId(NEXT_TOKEN_ID.fetch_add(1, Ordering::Relaxed)),
            caller_id: CallerId::of(&accepted.caller),
            caller: accepted.caller,
            expires: accepted.expires.unwrap_or(Timestamp::MAX),
            binding: accepted.binding,
            verified_by,
        }
    }

    pub fn is_valid(&self, now: Timestamp) -> bool {
        let is_withdrawn =
            matches!(&self.verified_by, VerifiedBy::Signature(key) if key.is_withdrawn());
        now < self.expires && !is_withdrawn
    }

    /// Whether it is time to ask the issuer again.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        matches!(self.verified_by, VerifiedBy::Introspection(until) if until <= now)
    }

    /// Whether the token names one of these audiences.
    pub fn is_for(&self, audiences: &[String]) -> bool {
        matches_audience(self.caller.claims.root().get("aud"), audiences)
    }
}
