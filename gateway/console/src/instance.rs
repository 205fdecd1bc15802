//! The console of one version of the configuration.

use std::sync::Arc;

use mcp_pep_auth::token::{Authenticator, TokenRequirements};

use crate::provider::Provider;
use crate::settings::{ConsoleConfig, ConsoleContext, PATH};

/// The console under one version of the configuration. A reload makes a new one.
pub struct Console {
    pub(crate) config: ConsoleConfig,
    pub(crate) context: ConsoleContext,
    /// The verifier of the API's bearer tokens.
    pub(crate) authenticator: Authenticator,
    /// The OpenID provider, or `None` until sign-in is set up.
    pub(crate) provider: Option<Provider>,
}

impl Console {
    pub fn new(config: ConsoleConfig, context: ConsoleContext) -> Self {
        let audiences = match &config.audiences {
            Some(audiences) => audiences.clone(),
            None => vec![format!("{}{PATH}", context.public_url)],
        };
        Self {
            authenticator: authenticator(&config, &context, audiences),
            provider: config.sign_in.clone().map(Provider::new),
            config,
            context,
        }
    }

    /// Returns a verifier of the tokens that the console's issuer made for other audiences, such
    /// as ID tokens.
    pub(crate) fn authenticator_for(&self, audiences: Vec<String>) -> Authenticator {
        authenticator(&self.config, &self.context, audiences)
    }
}

fn authenticator(
    config: &ConsoleConfig,
    context: &ConsoleContext,
    audiences: Vec<String>,
) -> Authenticator {
    let issuers = context
        .issuers
        .iter()
        .filter(|keys| keys.config.name == config.issuer);
    let acceptance = TokenRequirements {
        audiences,
        accepts_id_tokens: true,
        ..TokenRequirements::default()
    };
    Authenticator::new(
        issuers.map(Arc::clone).collect(),
        acceptance,
        context.token_limits,
    )
}
