//! What a client connects to: a path, the tokens that it accepts, and the backend behind it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::token::{
    AuthError, Authenticator, Identity, Metadata, ProtectedResource, TokenRequirements,
};

use crate::backend::Backend;
use crate::settings::{CommonSettings, EndpointSettings};

/// A reload makes a new endpoint. A request keeps the one that it began with.
pub struct Endpoint {
    pub settings: EndpointSettings,
    pub common: Arc<CommonSettings>,
    pub metadata: Metadata,
    pub backend: Arc<Backend>,
    pub(crate) authenticator: Authenticator,
    /// This stands for the endpoint's name in tables that outlive a reload.
    pub(crate) key: u64,
}

impl Endpoint {
    /// `issuers` are all that are configured. The endpoint trusts those that its settings name.
    pub fn new(
        settings: EndpointSettings,
        common: Arc<CommonSettings>,
        issuers: &[Arc<KeySet>],
        backend: Arc<Backend>,
    ) -> Self {
        let trusted = issuers
            .iter()
            .filter(|keys| settings.issuers.contains(&keys.config.name));
        let acceptance = TokenRequirements {
            audiences: settings.audiences(&common.public_url),
            clients: settings.clients.clone(),
            accepts_id_tokens: false,
            scope_prefix: settings.scope_prefix.clone(),
        };
        let resource = ProtectedResource {
            name: &settings.name,
            path: &settings.path,
            issuers: &settings.issuers,
            scopes_supported: settings.scopes_supported.clone(),
            policy_scopes: backend.settings.policy.scopes(),
            scope_prefix: settings.scope_prefix.clone(),
            requires_dpop: settings.requires_dpop,
        };
        Self {
            metadata: Metadata::new(&common.origin, &common.path_prefix, &resource),
            authenticator: Authenticator::new(
                trusted.map(Arc::clone).collect(),
                acceptance,
                common.limits.for_tokens(),
            ),
            key: BuildHasherDefault::<DefaultHasher>::default().hash_one(&settings.name),
            settings,
            common,
            backend,
        }
    }

    /// Finds a token in the cache, or else verifies it.
    pub(crate) async fn identify(
        &self,
        token: &[u8],
        now: Timestamp,
    ) -> Result<Arc<Identity>, AuthError> {
        match self.authenticator.cached(token, now) {
            Some(identity) => Ok(identity),
            None => Box::pin(self.authenticator.verify(token)).await,
        }
    }

    /// Frees what idle callers left behind. It blocks.
    pub fn sweep(&self) {
        self.authenticator.sweep(Timestamp::now());
        self.backend.sweep();
    }
}
