//! The tokens whose signatures one authenticator has verified. An entry is small, so this remembers
//! far more tokens than the cache of identities, and spares them the costly part of a verification.

use std::sync::Arc;

use foldhash::quality::RandomState;
use jiff::Timestamp;
use quick_cache::UnitWeighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use super::{Identity, TokenId};
use crate::issuer::Key;

/// The SHA-256 of a whole token.
pub(super) type TokenDigest = [u8; 32];

/// It vouches for the signature alone. The token's claims are checked again each time.
#[derive(Clone)]
pub(super) struct KnownSignature {
    pub(super) key: Arc<Key>,
    token_id: TokenId,
    lifetime: Arc<()>,
    expires: Timestamp,
}

impl KnownSignature {
    /// Gives a new identity the id that its token had before, and thus its upstream credentials.
    pub(super) fn restore_id(self, identity: &mut Identity) {
        identity.token_id = self.token_id;
        identity.lifetime = self.lifetime;
    }
}

pub(super) struct SignatureCache(Cache<TokenDigest, KnownSignature, UnitWeighter, RandomState>);

impl SignatureCache {
    pub(super) fn new(capacity: usize) -> Self {
        Self(Cache::with(
            capacity,
            capacity as u64,
            UnitWeighter,
            RandomState::default(),
            DefaultLifecycle::default(),
        ))
    }

    /// A signature is known only while the issuer publishes its key.
    pub(super) fn get(&self, digest: &TokenDigest) -> Option<KnownSignature> {
        self.0.get(digest).filter(|known| !known.key.is_withdrawn())
    }

    pub(super) fn insert(&self, digest: TokenDigest, identity: &Identity) {
        if let Some(key) = identity.signing_key() {
            let known = KnownSignature {
                key: key.clone(),
                token_id: identity.token_id,
                lifetime: identity.lifetime.clone(),
                expires: identity.expires,
            };
            self.0.insert(digest, known);
        }
    }

    pub(super) fn sweep(&self, now: Timestamp) {
        self.0
            .retain(|_, known| now < known.expires && !known.key.is_withdrawn());
    }
}
