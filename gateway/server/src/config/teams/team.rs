//! Which version of a team's files is served: the current one, the last good one, or none.

use std::sync::Arc;

use mcp_pep_policy::yaml::{Problem, Problems};
use mcp_pep_proxy::settings::CredentialConfig;

use super::file::TeamFile;
use super::history::HistoryNames;
use super::{CachedTexts, LastGood};
use crate::config::server::SharedSettings;
use crate::config::{Files, ServerConfig};

/// The names that a server's upstream goes by: its URL, and the audience minted for it.
fn upstream_of(server: &ServerConfig) -> Vec<String> {
    let minted = match &server.backend.credential {
        CredentialConfig::Mint { audience, .. } => Some(audience.as_str()),
        _ => None,
    };
    server
        .url()
        .into_iter()
        .chain(minted)
        .map(|name| name.trim_end_matches('/').to_lowercase())
        .collect()
}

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

pub(super) struct Team<'a> {
    pub(super) file: TeamFile<'a>,
    pub(super) previous: Option<Arc<LastGood>>,
    pub(super) loaded: Option<(ServerConfig, LastGood)>,
    pub(super) problems: Option<Problems>,
}

impl<'a> Team<'a> {
    pub(super) fn read(
        file: TeamFile<'a>,
        shared_settings: &SharedSettings<'_>,
        files: &mut Files,
    ) -> Self {
        let previous = files.last_good.get(file.name).cloned();
        let mut team = Self {
            file,
            previous,
            loaded: None,
            problems: None,
        };
        match team.file.read(shared_settings, files, None) {
            Ok(read) => team.set_loaded(read),
            Err(problems) => team.fall_back(problems, shared_settings, files),
        }
        team
    }

    pub(super) fn server(&self) -> Option<&ServerConfig> {
        self.loaded.as_ref().map(|(server, _)| server)
    }

    fn set_loaded(&mut self, (server, texts): (ServerConfig, CachedTexts)) {
        let state = LastGood {
            texts: Arc::new(texts),
            upstream: upstream_of(&server),
            history: HistoryNames::of(&server),
        };
        self.loaded = Some((server, state));
    }

    /// Falls back to the last good files, and from those to none. Those files are loaded again, since
    /// a broken file must not keep an old baseline or an old permit.
    fn fall_back(
        &mut self,
        problems: Problems,
        shared_settings: &SharedSettings<'_>,
        files: &mut Files,
    ) {
        let previous = self.previous.as_ref().filter(|_| self.problems.is_none());
        let read = previous.and_then(|previous| {
            self.file
                .read(shared_settings, files, Some(previous.texts.clone()))
                .ok()
        });
        self.loaded = None;
        self.problems.get_or_insert(problems);
        if let Some(read) = read {
            self.set_loaded(read);
        }
    }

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
