//! What every page warns an auditor of.

use super::Operator;
use crate::settings::{BrokenTeamFile, ReloadFailure};

/// The ways in which the gateway does not enforce what its files say.
#[derive(Default)]
pub(crate) struct Alerts {
    /// The names of the servers in `mode: observe`.
    pub(crate) observing: Vec<String>,
    pub(crate) failed_reload: Option<ReloadFailure>,
    pub(crate) broken_teams: Vec<BrokenTeamFile>,
}

impl Operator {
    /// Returns the alerts for this person. Only auditors get any.
    pub(crate) fn alerts(&self) -> Alerts {
        if !self.is_auditor() {
            return Alerts::default();
        }
        let mut observing = Vec::new();
        for server in self.services.servers.load().iter() {
            if server.is_observing {
                observing.push(server.name.clone());
            }
        }
        observing.sort();
        Alerts {
            observing,
            failed_reload: self.console.failed_reload.load().as_deref().cloned(),
            broken_teams: self.console.context.broken_teams.clone(),
        }
    }
}
