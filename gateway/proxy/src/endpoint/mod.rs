//! What a client connects to: a path, the tokens that it accepts, and the backends behind it.

mod issued;
mod members;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::token::{
    AuthError, Authenticator, ISSUED_TOKEN_PREFIX, Identity, Metadata, ProtectedResource,
    TokenRequirements,
};

use crate::backend::Backend;
use crate::services::Services;
use crate::settings::{CommonSettings, EndpointSettings};

pub(crate) use members::{Member, Members};

/// A server at its own path, an aggregate of several servers, or one server as a member of an
/// aggregate. A reload makes new endpoints. A request keeps the one that it began with.
pub struct Endpoint {
    pub settings: Arc<EndpointSettings>,
    pub common: Arc<CommonSettings>,
    pub metadata: Arc<Metadata>,
    pub backend: Arc<Backend>,
    /// An aggregate and its members share this, so that a token is verified once.
    pub(crate) authenticator: Arc<Authenticator>,
    /// An endpoint of a later configuration with the same id takes this one's place.
    pub(crate) id: String,
    /// Calls in flight are counted under this. It is the same for a server however it is reached.
    pub(crate) key: u64,
    /// This is present in an aggregate.
    pub(crate) members: Option<Arc<Members>>,
    /// In a member, these are the settings of the server's own path.
    own_settings: Option<Arc<EndpointSettings>>,
}

impl Endpoint {
    /// `issuers` are all that are configured. The endpoint trusts those that its settings name.
    pub fn new(
        settings: EndpointSettings,
        common: Arc<CommonSettings>,
        issuers: &[Arc<KeySet>],
        backend: Arc<Backend>,
    ) -> Self {
        let policy = backend.settings.written_policy().clone();
        let id = settings.name.clone();
        Self::with_scopes(id, settings, common, issuers, backend, policy.scopes())
    }

    fn with_scopes(
        id: String,
        settings: EndpointSettings,
        common: Arc<CommonSettings>,
        issuers: &[Arc<KeySet>],
        backend: Arc<Backend>,
        policy_scopes: Vec<&str>,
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
        let mut authorization_servers = settings.issuers.clone();
        if common.sign_in_issuer_for(&settings).is_some() {
            authorization_servers.insert(0, common.public_url.clone());
        }
        let resource = ProtectedResource {
            name: &settings.name,
            path: &settings.path,
            issuers: &authorization_servers,
            scopes_supported: settings.scopes_supported.clone(),
            policy_scopes,
            scope_prefix: settings.scope_prefix.clone(),
            requires_dpop: settings.requires_dpop,
        };
        Self {
            metadata: Arc::new(Metadata::new(
                &common.origin,
                &common.path_prefix,
                &resource,
            )),
            authenticator: Arc::new(Authenticator::new(
                trusted.map(Arc::clone).collect(),
                acceptance,
                common.limits.for_tokens(),
            )),
            key: BuildHasherDefault::<DefaultHasher>::default().hash_one(&id),
            id,
            settings: Arc::new(settings),
            common,
            backend,
            members: None,
            own_settings: None,
        }
    }

    /// Whether requests go to [`serve_aggregate`](crate::serve_aggregate).
    pub fn is_aggregate(&self) -> bool {
        self.members.is_some()
    }

    /// Whether a token that this endpoint has verified may be used here. An aggregate opens no
    /// member to an issuer that the member does not trust, or to a token that must be bound and is not.
    pub(crate) fn admits(&self, identity: &Identity) -> bool {
        let is_proven =
            |settings: &EndpointSettings| !settings.requires_dpop || identity.is_bound_to_key();
        let is_admitted_by = |own: &Arc<EndpointSettings>| {
            let mut issuers = own.issuers.iter();
            is_proven(own) && issuers.any(|issuer| **issuer == *identity.caller.issuer)
        };
        is_proven(&self.settings) && self.own_settings.as_ref().is_none_or(is_admitted_by)
    }

    /// Finds a token in the cache, or else verifies it.
    pub(crate) async fn identify(
        &self,
        services: &Services,
        token: &[u8],
        now: Timestamp,
    ) -> Result<Arc<Identity>, AuthError> {
        match self.authenticator.cached(token, now) {
            Some(identity) => Ok(identity),
            None if token.starts_with(ISSUED_TOKEN_PREFIX.as_bytes()) => {
                Box::pin(self.identify_issued(services, token, now)).await
            }
            None => Box::pin(self.authenticator.verify(token)).await,
        }
    }

    /// Frees what idle callers left behind. It blocks.
    pub fn sweep(&self) {
        self.authenticator.sweep(Timestamp::now());
        self.backend.sweep();
    }
}
