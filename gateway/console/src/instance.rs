//! The console of one version of the configuration.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use mcp_pep_auth::token::Authenticator;
use mcp_pep_state::budget::SharedRanking;

use crate::clients::Clients;
use crate::provider::Provider;
use crate::rate_limit::RateLimits;
use crate::settings::{ConsoleConfig, ConsoleContext, PATH, ReloadFailure};

/// The console under one version of the configuration. A reload makes a new one.
pub struct Console {
    pub(crate) config: ConsoleConfig,
    pub(crate) context: ConsoleContext,
    /// When this version of the configuration was loaded.
    pub(crate) loaded_at: Timestamp,
    /// The last attempt to replace this version, if there was one.
    pub(crate) failed_reload: ArcSwapOption<ReloadFailure>,
    /// The verifier of the API's bearer tokens.
    pub(crate) authenticator: Authenticator,
    /// The OpenID provider, or `None` until sign-in is set up.
    pub(crate) provider: Option<Provider>,
    /// The MCP clients that may sign in, or `None` if none does so through the gateway.
    pub(crate) clients: Option<Clients>,
    pub(crate) rate_limits: RateLimits,
    /// The budgets' accounts by fullness. A reload starts anew, since it may change the budgets.
    pub(crate) ranking: SharedRanking,
}

impl Console {
    pub fn new(config: ConsoleConfig, context: ConsoleContext) -> Self {
        let audiences = match &config.audiences {
            Some(audiences) => audiences.clone(),
            None => vec![format!("{}{PATH}", context.public_url)],
        };
        let server_config = config.authorization_server.as_ref();
        Self {
            authenticator: context.authenticator(&config.issuer, audiences),
            loaded_at: Timestamp::now(),
            failed_reload: ArcSwapOption::empty(),
            provider: config.sign_in.clone().map(Provider::new),
            clients: server_config.map(|server_config| Clients::new(server_config, &context)),
            rate_limits: RateLimits::new(),
            ranking: SharedRanking::default(),
            config,
            context,
        }
    }

    /// Records that a reload failed. Auditors are shown `error` until one succeeds.
    pub fn note_failed_reload(&self, error: String) {
        let time = Timestamp::now();
        let failure = ReloadFailure { time, error };
        self.failed_reload.store(Some(Arc::new(failure)));
    }
}
