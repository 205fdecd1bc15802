//! A person at the console, and what their roles allow.

use std::sync::Arc;

use http::StatusCode;
use mcp_pep_policy::Caller;

use super::Console;
use crate::gateway::Gateway;
use crate::refusal::Outage;

pub(super) struct Operator {
    pub(super) gateway: Arc<Gateway>,
    pub(super) console: Arc<Console>,
    pub(super) user: String,
    pub(super) roles: Vec<String>,
}

/// Why the console will not do something, in words for the person.
#[derive(Debug)]
pub(super) struct ConsoleError(pub(super) StatusCode, pub(super) String);

impl ConsoleError {
    pub(super) fn forbidden(why: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, why.into())
    }
}

impl From<Outage> for ConsoleError {
    fn from(outage: Outage) -> Self {
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("The gateway {}.", outage.cause()),
        )
    }
}

impl Operator {
    pub(super) fn new(
        gateway: Arc<Gateway>,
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
            gateway,
            console,
        };
        // Admins stay in, so that one who blocked themselves can undo it.
        if operator.gateway.blocks.check(caller).is_err() && !operator.is_admin() {
            return Err(ConsoleError::forbidden(
                "You are blocked, or the list of blocks cannot be read.",
            ));
        }
        Ok(operator)
    }

    fn has_any(&self, roles: &[String]) -> bool {
        roles.iter().any(|role| self.roles.contains(role))
    }

    pub(super) fn is_admin(&self) -> bool {
        self.has_any(&self.console.config.admins)
    }

    pub(super) fn is_auditor(&self) -> bool {
        self.is_admin() || self.has_any(&self.console.config.auditors)
    }

    pub(super) fn need_admin(&self) -> Result<(), ConsoleError> {
        need(self.is_admin(), self.console.config.admins.iter())
    }

    pub(super) fn need_auditor(&self) -> Result<(), ConsoleError> {
        need(
            self.is_auditor(),
            self.console
                .config
                .auditors
                .iter()
                .chain(&self.console.config.admins),
        )
    }
}

fn need<'a>(has_role: bool, roles: impl Iterator<Item = &'a String>) -> Result<(), ConsoleError> {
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
