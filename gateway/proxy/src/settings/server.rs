//! The settings of an endpoint, of a backend, and of all of them together.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName};
use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_policy::Policy;
use mcp_pep_state::approval::Webhook;
use mcp_pep_state::history::KnownSets;
use mcp_pep_wire::mirror::KNOWN_VERSIONS;

use super::{Authorizer, CredentialConfig, Feature, Limits, UpstreamConfig};

const MAX_QUERY_NAME_BYTES: usize = 64;

/// What a client connects to.
#[derive(Clone)]
pub struct EndpointSettings {
    pub name: String,
    /// Where clients call it, below `public_url`, with no final slash.
    pub path: String,
    /// With `None`, the audience is the endpoint's own URL.
    pub audiences: Option<Vec<String>>,
    pub clients: Vec<String>,
    pub issuers: Vec<String>,
    pub requires_dpop: bool,
    pub scope_prefix: String,
    pub scopes_supported: Option<Vec<String>>,
}

/// One upstream server, and all that is enforced for it.
pub struct BackendSettings {
    pub name: String,
    /// The policy that is enforced.
    pub policy: Arc<Policy>,
    /// In `mode: observe`, the policy as it is written. Only a part of it is then enforced.
    pub observed: Option<Arc<Policy>>,
    pub policy_text: PolicyText,
    pub shadow: Option<(Policy, PolicyText)>,
    /// The authorizers that the policy or the shadow policy names.
    pub authorizers: Vec<Arc<Authorizer>>,
    /// The SHA-256 of the lock file, where the server has pins.
    pub pins_digest: Option<String>,
    pub pins_interval: Duration,
    /// With `None`, the server's health is not checked.
    pub health_interval: Option<Duration>,
    pub upstream: UpstreamConfig,
    pub timeout: Duration,
    pub credential: CredentialConfig,
    /// With several issuers, a minted token's `sub` also names the issuer, since two may have a user of one name.
    pub has_several_issuers: bool,
    pub pass_headers: Vec<HeaderName>,
    /// The parameters of a caller's query that go upstream.
    pub pass_query: Vec<String>,
    pub protocol_versions: Option<Vec<&'static str>>,
    pub withheld: Vec<Feature>,
}

/// What all endpoints share.
pub struct CommonSettings {
    /// The scheme, host and port of `public_url`.
    pub origin: String,
    /// The path of `public_url`, with no final slash.
    pub path_prefix: String,
    pub public_url: String,
    pub allowed_origins: Vec<String>,
    pub limits: Limits,
    pub approvers_issuer: Option<String>,
    /// The URL under which each request for approval has a page.
    pub approvals_url: String,
    /// The URL under which users connect each server.
    pub connect_url: String,
    /// With `sign_in`, this is the provider behind the gateway's own tokens.
    pub sign_in_issuer: Option<String>,
    pub webhook: Option<Arc<Webhook>>,
    pub known_sets: KnownSets,
    pub shadow_known_sets: KnownSets,
}

/// Whether `pass_query` could have this name.
pub fn is_query_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.[]".contains(&byte);
    (1..=MAX_QUERY_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
}

impl BackendSettings {
    /// The policy as it is written, whether or not all of it is enforced.
    pub fn written_policy(&self) -> &Arc<Policy> {
        self.observed.as_ref().unwrap_or(&self.policy)
    }

    pub fn is_observing(&self) -> bool {
        self.observed.is_some()
    }

    /// The backend of an endpoint of several servers. It gives its name to the records of what the
    /// gateway answers itself, and allows no call.
    pub(crate) fn of_aggregate(name: &str, timeout: Duration) -> Self {
        Self {
            name: name.to_owned(),
            policy: Arc::default(),
            observed: None,
            policy_text: PolicyText::default(),
            shadow: None,
            authorizers: Vec::new(),
            pins_digest: None,
            pins_interval: Duration::MAX,
            health_interval: None,
            upstream: UpstreamConfig::Gateway,
            timeout,
            credential: CredentialConfig::None,
            has_several_issuers: false,
            pass_headers: Vec::new(),
            pass_query: Vec::new(),
            protocol_versions: Some(KNOWN_VERSIONS.into()),
            withheld: Vec::new(),
        }
    }
}

impl EndpointSettings {
    /// What a token for this endpoint may name as its audience.
    pub fn audiences(&self, public_url: &str) -> Vec<String> {
        match &self.audiences {
            Some(audiences) => audiences.clone(),
            None => vec![format!("{public_url}{}", self.path)],
        }
    }
}

impl CommonSettings {
    /// A request with no `Origin` is not from a web page, and passes.
    pub fn allows_origin(&self, headers: &HeaderMap) -> bool {
        headers.get_all(http::header::ORIGIN).iter().all(|origin| {
            let mut allowed = self.allowed_origins.iter().chain([&self.origin]);
            allowed.any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        })
    }

    /// The provider through which clients of this endpoint can sign in. The gateway's own tokens are
    /// bearer tokens, so an endpoint that requires DPoP takes none.
    pub fn sign_in_issuer_for(&self, endpoint: &EndpointSettings) -> Option<&str> {
        let issuer = self.sign_in_issuer.as_ref()?;
        (endpoint.issuers.contains(issuer) && !endpoint.requires_dpop).then_some(issuer)
    }

    pub(crate) fn approval_url(&self, id: &str) -> String {
        format!("{}/{id}", self.approvals_url)
    }
}
