//! A person at the console, and what their roles allow.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use mcp_pep_common::net::Peer;
use mcp_pep_policy::Caller;
use tokio::time::Instant;

use crate::error::ConsoleError;
use crate::instance::Console;
use crate::settings::ConsoleServices;

/// How long a connection may wait for an operator's request, such as a reset of very many accounts.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Operator {
    pub(crate) services: Arc<ConsoleServices>,
    pub(crate) console: Arc<Console>,
    pub(crate) user: String,
    pub(crate) roles: Vec<String>,
}

impl Operator {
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
            roles: caller.roles.clone().unwrap_or_default(),
            services,
            console,
        };
        // Admins stay in, so that one who blocked themselves can undo it.
        if operator.services.state.is_blocked(caller) != Ok(false) && !operator.is_admin() {
            return Err(ConsoleError::forbidden(
                "You are blocked, or the list of blocks cannot be read.",
            ));
        }
        Ok(operator)
    }

    /// Tells the listener that a known person uses this connection, so that it is not closed under them.
    pub(crate) fn keep_connection_open(&self, head: &Parts) {
        if let Some(peer) = head.extensions.get::<Arc<Peer>>() {
            peer.note_caller(BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.user));
            peer.busy_until(Instant::now() + REQUEST_TIMEOUT);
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

    pub(crate) fn require_admin(&self) -> Result<(), ConsoleError> {
        require_role(self.is_admin(), self.console.config.admins.iter())
    }

    pub(crate) fn require_auditor(&self) -> Result<(), ConsoleError> {
        require_role(
            self.is_auditor(),
            self.console
                .config
                .auditors
                .iter()
                .chain(&self.console.config.admins),
        )
    }
}

fn require_role<'a>(
    has_role: bool,
    roles: impl Iterator<Item = &'a String>,
) -> Result<(), ConsoleError> {
    let names = || roles.map(String::as_str).collect::<Vec<_>>().join(" or ");
    if has_role {
        Ok(())
    } else {
        Err(ConsoleError::forbidden(format!(
            "This needs the role {}.",
            names()
        )))
    }
}
