//! The tokens that one authenticator has verified, within `limits.token_cache`.

use std::sync::{Arc, Weak};

use foldhash::quality::RandomState;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use super::{Identity, TokenLimits};

/// How long a token that is due to be introspected again keeps its upstream credential.
const STALE_RETENTION: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
struct TokenWeighter;

impl Weighter<Arc<[u8]>, Arc<Identity>> for TokenWeighter {
    fn weight(&self, token: &Arc<[u8]>, _: &Arc<Identity>) -> u64 {
        TokenLimits::footprint(token.len())
    }
}

pub(super) struct TokenCache {
    identities: Cache<Arc<[u8]>, Arc<Identity>, TokenWeighter, RandomState>,
    /// Locked while the next is added.
    latest: Mutex<Weak<Identity>>,
}

impl TokenCache {
    pub(super) fn new(limits: TokenLimits) -> Self {
        let identities = Cache::with(
            limits.largest_tokens(),
            limits.token_cache as u64,
            TokenWeighter,
            RandomState::default(),
            DefaultLifecycle::default(),
        );
        Self {
            identities,
            latest: Mutex::default(),
        }
    }

    pub(super) fn get(&self, token: &[u8], now: Timestamp) -> Option<Arc<Identity>> {
        self.identities
            .get(token)
            .filter(|identity| identity.is_valid(now) && !identity.is_stale(now))
    }

    /// Requests that verify one token at once, or introspect it again, share one upstream credential.
    pub(super) fn insert(&self, mut identity: Identity) -> Arc<Identity> {
        let mut latest = self.latest.lock();
        latest
            .upgrade()
            .inspect(|latest| identity.caller.share_with(&latest.caller));
        if let Some(earlier) = self.identities.peek(&identity.token)
            && earlier.caller.claims.root().raw() == identity.caller.claims.root().raw()
        {
            identity.token_id = earlier.token_id;
        }
        let identity = Arc::new(identity);
        *latest = Arc::downgrade(&identity);
        self.identities
            .insert(identity.token.clone(), identity.clone());
        identity
    }

    pub(super) fn sweep(&self, now: Timestamp) {
        let long_ago = now.checked_sub(STALE_RETENTION).unwrap_or(now);
        self.identities
            .retain(|_, identity| identity.is_valid(now) && !identity.is_stale(long_ago));
    }
}
