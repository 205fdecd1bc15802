//! The gateway as the OAuth authorization server of MCP clients. The provider says who a person is,
//! and the gateway issues tokens of its own for one endpoint each.
//!
//! The pages that a person sees on the way are in `browser`.

mod code;
mod endpoints;
mod error;
mod identity_assertion;
mod issue;
mod metadata;
mod parameters;
mod refresh;
mod request;
mod scopes;
mod token_request;

use mcp_pep_auth::token::same_audience;
use mcp_pep_state::access::{PersonAccess, TokenCodec};

use crate::clients::Clients;
use crate::instance::Console;
use crate::provider::Provider;
use crate::settings::{AuthorizationServerConfig, ConsoleServices, SignInEndpoint};

pub use endpoints::respond_to_client;
pub(crate) use error::OAuthError;
pub use metadata::OAuthEndpoint;
pub(crate) use request::{Authorization, CheckedRequest, RequestError};

pub(crate) struct AuthorizationServer<'a> {
    services: &'a ConsoleServices,
    console: &'a Console,
    pub(crate) config: &'a AuthorizationServerConfig,
    provider: &'a Provider,
    clients: &'a Clients,
}

impl<'a> AuthorizationServer<'a> {
    /// Returns `None` unless the configuration has `sign_in`.
    pub(crate) fn of(services: &'a ConsoleServices, console: &'a Console) -> Option<Self> {
        Some(Self {
            services,
            console,
            config: console.config.authorization_server.as_ref()?,
            provider: console.provider.as_ref()?,
            clients: console.clients.as_ref()?,
        })
    }

    /// The gateway's own issuer identifier.
    pub(crate) fn issuer(&self) -> &'a str {
        &self.console.context.public_url
    }

    fn codec(&self) -> TokenCodec<'a> {
        let keys = &self.console.context.keys;
        TokenCodec::new(keys, self.issuer(), &self.console.config.issuer)
    }

    fn access_of(&self, user: &str) -> PersonAccess {
        PersonAccess::new(&self.services.state, &self.console.config.issuer, user)
    }

    /// Finds the endpoint that a `resource` names. Clients of 2025-03-26 send none, which will do
    /// where there is only one.
    pub(crate) fn endpoint(&self, resource: Option<&str>) -> Option<&'a SignInEndpoint> {
        match (resource, self.console.context.sign_in_endpoints.as_slice()) {
            (Some(resource), all) => all
                .iter()
                .find(|endpoint| same_audience(&endpoint.url, resource)),
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }
}
