//! A verified token.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use mcp_pep_policy::Caller;

use super::audience::matches_audience;
use super::binding::Binding;
use super::claims::ValidatedClaims;
use super::{ISSUED_TOKEN_PREFIX, Rejection, RejectionCause};
use crate::caller::CallerId;
use crate::issuer::Key;

/// A verified token and what it says. Nothing in it belongs to a server, so several backends may
/// share one.
pub struct Identity {
    pub token: Arc<[u8]>,
    pub token_id: TokenId,
    /// All identities with one `token_id` share this.
    pub(super) lifetime: Arc<()>,
    pub caller: Caller,
    pub caller_id: CallerId,
    pub expires: Timestamp,
    /// Behind a token of the gateway's own sign-in, this is the provider's access token.
    pub(super) provider_token: Option<Box<str>>,
    pub(super) binding: Binding,
    verified_by: VerifiedBy,
}

/// Identifies a token and its claims within this process. A backend caches what it derives from
/// the token under this id, which stays the same when the token is introspected again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenId(u64);

/// How a token was verified, which decides how long the result can be trusted.
pub(super) enum VerifiedBy {
    /// This key signed the token, which is trusted until the key is withdrawn.
    Signature(Arc<Key>),
    /// The issuer said that the token is active, which is trusted until this time.
    Introspection(Timestamp),
}

impl Identity {
    pub(super) fn new(token: &[u8], claims: ValidatedClaims, verified_by: VerifiedBy) -> Self {
        static NEXT_TOKEN_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            token: token.into(),
            lifetime: Arc::default(),
            token_id: TokenId(NEXT_TOKEN_ID.fetch_add(1, Ordering::Relaxed)),
            caller_id: CallerId::of(&claims.caller),
            caller: claims.caller,
            expires: claims.expires.unwrap_or(Timestamp::MAX),
            provider_token: None,
            binding: claims.binding,
            verified_by,
        }
    }

    /// The token to exchange at the issuer, which does not know the gateway's own tokens.
    pub fn issuers_token(&self) -> Option<&[u8]> {
        if self.token.starts_with(ISSUED_TOKEN_PREFIX.as_bytes()) {
            return self.provider_token.as_deref().map(str::as_bytes);
        }
        Some(&self.token)
    }

    /// Returns a reference that is dead once no cache and no call has this token any more.
    pub fn watch(&self) -> Weak<()> {
        Arc::downgrade(&self.lifetime)
    }

    /// Whether the token has not expired, and its key has not been withdrawn.
    pub fn is_valid(&self, now: Timestamp) -> bool {
        now < self.expires && !self.signing_key().is_some_and(|key| key.is_withdrawn())
    }

    pub(super) fn signing_key(&self) -> Option<&Arc<Key>> {
        match &self.verified_by {
            VerifiedBy::Signature(key) => Some(key),
            VerifiedBy::Introspection(_) => None,
        }
    }

    /// Whether the token is due to be introspected again.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        matches!(self.verified_by, VerifiedBy::Introspection(until) if until <= now)
    }

    /// Whether the token names one of these audiences.
    pub fn has_audience(&self, audiences: &[String]) -> bool {
        matches_audience(self.caller.claims.root().get("aud"), audiences)
    }

    /// Builds a rejection that quotes this token's claims.
    pub fn reject(&self, cause: RejectionCause, detail: impl Into<String>) -> Rejection {
        Rejection::new(cause, detail).with_claims(self.caller.claims.root())
    }
}
