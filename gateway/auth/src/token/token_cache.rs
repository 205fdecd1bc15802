//! The identities of the tokens that one authenticator is shown most often.

use std::sync::{Arc, Weak};

use foldhash::quality::RandomState;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use super::{CacheSize, Identity, TokenLimits};

/// How long a token stays cached after it is due to be introspected again, so that it retains its
/// id and thus its upstream credential.
const STALE_RETENTION: SignedDuration = SignedDuration::from_mins(5);

/// Weighs a cache entry by the memory that it is estimated to need.
#[derive(Clone)]
struct TokenWeighter;

impl Weighter<Arc<[u8]>, Arc<Identity>> for TokenWeighter {
    fn weight(&self, token: &Arc<[u8]>, _: &Arc<Identity>) -> u64 {
        TokenLimits::identity_footprint(token.len())
    }
}

/// Verified identities, by their token's text.
pub(super) struct TokenCache {
    identities: Cache<Arc<[u8]>, Arc<Identity>, TokenWeighter, RandomState>,
    /// The identity that was inserted last, with which the next one shares memory. The lock also
    /// serialises insertions.
    latest: Mutex<Weak<Identity>>,
}

impl TokenCache {
    pub(super) fn new(size: CacheSize) -> Self {
        let identities = Cache::with(
            size.largest_entries,
            size.bytes,
            TokenWeighter,
            RandomState::default(),
            DefaultLifecycle::default(),
        );
        Self {
            identities,
            latest: Mutex::default(),
        }
    }

    /// Returns the token's identity, if it can be used without verifying the token again.
    pub(super) fn get(&self, token: &[u8], now: Timestamp) -> Option<Arc<Identity>> {
        self.identities
            .get(token)
            .filter(|identity| identity.is_valid(now) && !identity.is_stale(now))
    }

    /// Caches an identity. A token that is cached with the same claims retains its id, so that
    /// requests which verify it at once, or introspect it again, share one upstream credential.
    pub(super) fn insert(&self, mut identity: Identity) -> Arc<Identity> {
        let mut latest = self.latest.lock();
        if let Some(previous) = latest.upgrade() {
            identity.caller.share_with(&previous.caller);
        }
        if let Some(earlier) = self.identities.peek(&identity.token)
            && earlier.caller.claims.root().raw() == identity.caller.claims.root().raw()
        {
            identity.token_id = earlier.token_id;
            identity.lifetime = earlier.lifetime.clone();
        }
        let identity = Arc::new(identity);
        *latest = Arc::downgrade(&identity);
        self.identities
            .insert(identity.token.clone(), identity.clone());
        identity
    }

    /// Evicts the tokens that are no longer valid, or have long been stale.
    pub(super) fn sweep(&self, now: Timestamp) {
        let cutoff = now.checked_sub(STALE_RETENTION).unwrap_or(now);
        self.identities
            .retain(|_, identity| identity.is_valid(now) && !identity.is_stale(cutoff));
    }
}
