//! Keeping a team from taking another server's path, upstream or history.

use std::sync::Arc;

use mcp_pep_policy::yaml::Problem;

use super::team::{Team, upstream_of};
use crate::config::server::SharedSettings;
use crate::config::{Files, ServerConfig};

/// A team that falls back may take up its earlier upstream again, so this repeats until no
/// conflict is left.
pub(super) fn resolve_conflicts(
    teams: &mut [Team<'_>],
    gateway_owned: &[Arc<ServerConfig>],
    shared_settings: &SharedSettings<'_>,
    files: &mut Files,
) {
    let servers: Vec<_> = gateway_owned.iter().map(Arc::as_ref).collect();
    let gateway_owned: Vec<_> = gateway_owned
        .iter()
        .map(|server| (server.as_ref(), upstream_of(server)))
        .collect();
    loop {
        let conflict_of = |team: &Team<'_>| {
            team.conflict(&gateway_owned, teams)
                .or_else(|| team.history_conflict(&servers, teams))
        };
        let mut conflicts: Vec<_> = teams.iter().map(conflict_of).collect();
        // What the teams give is settled only once none of them conflicts.
        if conflicts.iter().all(Option::is_none) {
            let unmet_read =
                |team: &Team<'_>| team.unmet_read(&servers, teams, shared_settings.baseline);
            conflicts = teams.iter().map(unmet_read).collect();
        }
        if conflicts.iter().all(Option::is_none) {
            return;
        }
        for (team, conflict) in teams.iter_mut().zip(conflicts) {
            if let Some(problem) = conflict {
                team.fall_back(problem.into(), shared_settings, files);
            }
        }
    }
}

impl Team<'_> {
    fn used_before(&self, upstream: &String) -> bool {
        self.previous
            .as_ref()
            .is_some_and(|previous| previous.upstream.contains(upstream))
    }

    fn may_share(&self) -> bool {
        self.file.permits.contains(&"audiences")
    }

    /// Why this team cannot have the path or the upstream that it names. Whoever had an upstream
    /// keeps it; where nobody did, neither gets it, so that the order of names decides nothing.
    fn conflict(
        &self,
        gateway_owned: &[(&ServerConfig, Vec<String>)],
        teams: &[Self],
    ) -> Option<Problem> {
        for (server, upstream) in gateway_owned {
            if let Some(problem) = self.conflict_with(server, upstream, None) {
                return Some(problem);
            }
        }
        for team in teams {
            if team.file.name != self.file.name
                && let Some((server, state)) = &team.loaded
                && let Some(problem) = self.conflict_with(server, &state.upstream, Some(team))
            {
                return Some(problem);
            }
        }
        None
    }

    /// `other_team` is `None` if `other` is a server of `gateway.yaml`.
    fn conflict_with(
        &self,
        other: &ServerConfig,
        other_upstream: &[String],
        other_team: Option<&Self>,
    ) -> Option<Problem> {
        let (server, state) = self.loaded.as_ref()?;
        let path = &server.endpoint.path;
        let keeps_path = other_team.is_some() && *path == format!("/{}/mcp", server.name());
        if server.has_own_path && other.own_path() == Some(path) && !keeps_path {
            let message = format!("this server has the same path as `{}`", other.name());
            return Some(self.file.problem(&message));
        }
        if self.may_share() {
            return None;
        }
        for name in &state.upstream {
            let keeps_upstream = self.used_before(name)
                && other_team.is_some_and(|team| team.may_share() || !team.used_before(name));
            if other_upstream.contains(name) && !keeps_upstream {
                let what = format!("name the upstream of `{}`", other.name());
                return Some(
                    self.file
                        .problem(&self.file.permit_error(&what, "audiences")),
                );
            }
        }
        None
    }
}
