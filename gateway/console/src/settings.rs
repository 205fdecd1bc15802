//! What the console is given: its own settings, and the parts of the gateway that it acts on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_audit::writer::Trail;
use mcp_pep_auth::issuer::{IssuerConfig, KeySet};
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::oauth::UserCredential;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::token::{Authenticator, TokenLimits, TokenRequirements};
use mcp_pep_common::health::ServerHealth;
use mcp_pep_policy::{Caller, Policy};
use mcp_pep_state::approval::SharedClaims;
use mcp_pep_state::sync::SharedState;

use crate::trail_reads::TrailReads;

/// The console's path below `public_url`.
pub const PATH: &str = "/console";

/// The `console` section of the configuration.
#[derive(Clone)]
pub struct ConsoleConfig {
    /// Approvers, admins and auditors are this issuer's users and roles.
    pub issuer: String,
    /// The audiences that the API takes. `None` means `<public_url>/console`.
    pub audiences: Option<Vec<String>>,
    pub admins: Vec<String>,
    pub auditors: Vec<String>,
    pub sign_in: Option<SignInConfig>,
    /// With this, MCP clients sign in through the gateway, which asks the same provider.
    pub authorization_server: Option<AuthorizationServerConfig>,
}

/// The console as an OpenID Connect client.
#[derive(Clone)]
pub struct SignInConfig {
    pub issuer: Arc<IssuerConfig>,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// How long a sign-in lasts.
    pub session: Duration,
}

/// The gateway as the authorization server of MCP clients.
#[derive(Clone)]
pub struct AuthorizationServerConfig {
    /// The scopes of each role, and under `*` those of everybody. With the development key this
    /// may be `None`, and everybody then has every scope.
    pub scopes: Option<BTreeMap<String, Vec<String>>>,
    /// Where a code may go, besides loopback.
    pub redirect_uris: Vec<String>,
    /// The hosts from which Client ID Metadata Documents are fetched.
    pub client_hosts: Vec<String>,
    /// The proxy for fetching those documents.
    pub proxy: ProxySetting,
    pub token_lifetime: Duration,
    /// How long a client can refresh its token before the person must sign in again.
    pub session: Duration,
    /// These are added to the provider's authorization request.
    pub provider_parameters: Vec<(String, String)>,
}

/// An endpoint for which the gateway issues tokens.
pub struct SignInEndpoint {
    pub name: String,
    /// The endpoint's URL, which clients send as `resource`.
    pub url: String,
    pub scope_prefix: String,
    /// The scopes that its policies ask for, without the prefix.
    pub policy_scopes: Vec<String>,
    /// The names of its servers that each user connects.
    pub servers_to_connect: Vec<String>,
}

/// What the rest of the configuration means to the console.
pub struct ConsoleContext {
    pub public_url: String,
    /// Everything that clients can connect to.
    pub endpoints: Vec<EndpointSummary>,
    pub broken_teams: Vec<BrokenTeamFile>,
    pub keys: Arc<Keys>,
    /// Every configured issuer.
    pub issuers: Vec<Arc<KeySet>>,
    pub token_limits: TokenLimits,
    pub body_timeout: Duration,
    pub sign_in_endpoints: Vec<SignInEndpoint>,
    /// The servers that each user reaches with a credential of their own, by name.
    pub user_credentials: BTreeMap<String, Arc<UserCredential>>,
}

/// The parts of the gateway that outlive a reload.
pub struct ConsoleServices {
    pub trail: Arc<Trail>,
    pub trail_reads: TrailReads,
    pub state: Arc<SharedState>,
    /// The servers as they stand now. A reload replaces them.
    pub servers: ArcSwap<Vec<ServerSummary>>,
}

/// What the console knows of one server.
pub struct ServerSummary {
    pub name: String,
    pub audiences: Vec<String>,
    pub policy: Arc<Policy>,
    /// True in `mode: observe`, where the server's own rules are not enforced.
    pub is_observing: bool,
    pub policy_text: PolicyText,
    /// Returns the server's health as it is now.
    pub health: Box<dyn Fn() -> ServerHealth + Send + Sync>,
}

impl ConsoleContext {
    /// Returns a verifier of the tokens that `issuer` made for `audiences`, ID tokens included.
    pub(crate) fn authenticator(&self, issuer: &str, audiences: Vec<String>) -> Authenticator {
        let issuers = self
            .issuers
            .iter()
            .filter(|keys| keys.config.name == issuer);
        let requirements = TokenRequirements {
            audiences,
            accepts_id_tokens: true,
            ..TokenRequirements::default()
        };
        Authenticator::new(
            issuers.map(Arc::clone).collect(),
            requirements,
            self.token_limits,
        )
    }
}

/// A server's own path, or an endpoint of several servers.
pub struct EndpointSummary {
    pub name: String,
    pub url: String,
    /// The issuers whose tokens it takes.
    pub issuers: Vec<String>,
}

/// A team's server whose files could not be loaded.
#[derive(Clone)]
pub struct BrokenTeamFile {
    pub server: String,
    pub error: String,
    /// Whether the server goes on with its last good files.
    pub is_serving: bool,
}

/// A reload that changed nothing.
#[derive(Clone)]
pub(crate) struct ReloadFailure {
    pub(crate) time: Timestamp,
    pub(crate) error: String,
}

impl ConsoleServices {
    pub fn policy_of(&self, server: &str) -> Option<Arc<Policy>> {
        let servers = self.servers.load();
        let found = servers.iter().find(|summary| summary.name == server)?;
        Some(found.policy.clone())
    }

    /// Returns those of a person's claims that any server's rules compare under `same`.
    pub(crate) fn shared_claims(&self, person: &Caller, keys: &Keys) -> SharedClaims {
        let servers = self.servers.load();
        let rules = servers.iter().flat_map(|server| server.policy.approvals());
        SharedClaims::of(person, rules, keys)
    }
}
