//! A person at the console, and what their roles allow.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::net::Peer;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::Caller;
use mcp_pep_state::approval::{SharedClaims, Voters};
use mcp_pep_state::store::Store;
use tokio::time::Instant;

use crate::error::ConsoleError;
use crate::instance::Console;
use crate::settings::ConsoleServices;

/// How long a connection may wait for an operator's request. A reset of very many accounts is slow.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// An authenticated person. Each of its operations checks the role that it needs.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) services: Arc<ConsoleServices>,
    pub(crate) console: Arc<Console>,
    pub(crate) user: String,
    /// The name to show for `user`.
    pub(super) name: Option<String>,
    pub(crate) roles: Vec<String>,
    /// The client that the person's token was issued to. A browser's session has none.
    pub(super) client: Option<String>,
    pub(crate) claims: SharedClaims,
}

impl Operator {
    /// Refuses an agent, and a blocked user who is no admin.
    pub(crate) fn new(
        services: Arc<ConsoleServices>,
        console: Arc<Console>,
        caller: &Caller,
    ) -> Result<Self, ConsoleError> {
        if caller.acts_through_agent() {
            return Err(ConsoleError::forbidden(
                "This token acts through an agent. The console is for people.",
            ));
        }
        let operator = Self {
            user: caller.user.clone(),
            name: caller
                .display_name()
                .map(|name| truncated(&name).into_owned()),
            roles: caller.roles.clone().unwrap_or_default(),
            client: caller.client.clone(),
            claims: services.shared_claims(caller, &console.context.keys),
            services,
            console,
        };
        let may_be_blocked = operator.services.state.is_blocked(caller) != Ok(false);
        // Admins stay in, so that one who blocked themselves can undo it.
        if may_be_blocked && !operator.is_admin() {
            return Err(ConsoleError::forbidden(
                "You are blocked, or the list of blocks cannot be read.",
            ));
        }
        Ok(operator)
    }

    /// Tells the listener that a known person uses this connection, so that the listener does not
    /// close it during their request.
    pub(crate) fn keep_connection_open(&self, head: &Parts) {
        if let Some(peer) = head.extensions.get::<Arc<Peer>>() {
            let user_hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.user);
            peer.note_caller(user_hash);
            peer.extend_deadline(Instant::now() + REQUEST_TIMEOUT);
        }
    }

    pub(super) fn store(&self) -> &Store {
        &self.services.state.store
    }

    pub(super) fn keys(&self) -> &Keys {
        &self.console.context.keys
    }

    /// Returns the issuer of every operator's name and roles.
    pub(super) fn issuer(&self) -> &str {
        &self.console.config.issuer
    }

    pub(super) fn voters(&self) -> Voters<'_> {
        Voters {
            issuer: self.issuer(),
            blocks: &self.services.state.blocks,
        }
    }

    fn has_any(&self, roles: &[String]) -> bool {
        roles.iter().any(|role| self.roles.contains(role))
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.has_any(&self.console.config.admins)
    }

    pub(crate) fn is_auditor(&self) -> bool {
        self.is_admin() || self.has_any(&self.console.config.auditors)
    }

    pub(super) fn require_admin(&self) -> Result<(), ConsoleError> {
        if self.is_admin() {
            return Ok(());
        }
        Err(missing_role(&self.console.config.admins))
    }

    pub(super) fn require_auditor(&self) -> Result<(), ConsoleError> {
        if self.is_auditor() {
            return Ok(());
        }
        let config = &self.console.config;
        let roles = [config.auditors.as_slice(), config.admins.as_slice()].concat();
        Err(missing_role(&roles))
    }
}

fn missing_role(roles: &[String]) -> ConsoleError {
    ConsoleError::forbidden(format!("This needs the role {}.", roles.join(" or ")))
}
