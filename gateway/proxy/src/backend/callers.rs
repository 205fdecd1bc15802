//! What a backend derives from a verified token, and keeps for the token's next call.

use std::sync::{Arc, Weak};

use foldhash::quality::RandomState;
use mcp_pep_audit::record::CallerFields;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::token::{Identity, TokenId, TokenLimits};
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use super::credential_slot::CredentialSlot;

/// A caller at one backend.
#[derive(Clone)]
pub(crate) struct BackendCaller {
    pub(crate) identity: Arc<Identity>,
    pub(super) cached: Arc<CachedCaller>,
}

pub(super) struct CachedCaller {
    owner: Owner,
    audit_fields: Arc<CallerFields>,
    /// Each backend has its own, so a credential for one server can never go to another.
    pub(super) credential: CredentialSlot,
    token: Weak<()>,
    footprint: u64,
}

impl BackendCaller {
    pub(crate) fn owner(&self) -> &Owner {
        &self.cached.owner
    }

    pub(crate) fn audit_fields(&self) -> Arc<CallerFields> {
        self.cached.audit_fields.clone()
    }
}

/// Weighs an entry by the memory that it is estimated to need.
#[derive(Clone)]
struct Footprint;

impl Weighter<TokenId, Arc<CachedCaller>> for Footprint {
    fn weight(&self, _: &TokenId, caller: &Arc<CachedCaller>) -> u64 {
        caller.footprint
    }
}

pub(super) struct CallerCache(Cache<TokenId, Arc<CachedCaller>, Footprint, RandomState>);

impl CallerCache {
    pub(super) fn new(limits: TokenLimits) -> Self {
        let size = limits.for_credentials();
        Self(Cache::with(
            size.largest_entries,
            size.bytes,
            Footprint,
            RandomState::default(),
            DefaultLifecycle::default(),
        ))
    }

    /// Calls that come together with a new token get one entry, and so share one credential.
    pub(super) fn get(&self, server: &str, identity: Arc<Identity>) -> BackendCaller {
        let create = || {
            Ok::<_, std::convert::Infallible>(Arc::new(CachedCaller {
                owner: Owner::of(server, &identity.caller),
                audit_fields: Arc::new(CallerFields::from(&identity.caller)),
                credential: CredentialSlot::default(),
                token: identity.watch(),
                footprint: TokenLimits::credential_footprint(identity.token.len()),
            }))
        };
        let Ok(cached) = self.0.get_or_insert_with(&identity.token_id, create);
        BackendCaller { identity, cached }
    }

    /// A credential is kept no longer than the token that it was obtained for.
    pub(super) fn sweep(&self) {
        self.0.retain(|_, caller| caller.token.strong_count() > 0);
    }
}
