//! Which version of a team's files is served: the current one, the last good one, or none.

use std::sync::Arc;

use mcp_pep_policy::yaml::Problems;
use mcp_pep_proxy::settings::CredentialConfig;

use super::LastGood;
use super::file::TeamFile;
use super::history_names::HistoryNames;
use crate::config::server::SharedSettings;
use crate::config::team_context::CachedTexts;
use crate::config::{Files, ServerConfig};

/// The names that a server's upstream goes by: its URL, and the audience minted for it.
pub(super) fn upstream_of(server: &ServerConfig) -> Vec<String> {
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

pub(super) struct Team<'a> {
    pub(super) file: TeamFile<'a>,
    pub(super) previous: Option<Arc<LastGood>>,
    pub(super) loaded: Option<(ServerConfig, LastGood)>,
    pub(super) problems: Option<Problems>,
}

impl<'a> Team<'a> {
    pub(super) fn read(
        file: TeamFile<'a>,
        previous: Option<Arc<LastGood>>,
        shared_settings: &SharedSettings<'_>,
        files: &mut Files,
    ) -> Self {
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
    pub(super) fn fall_back(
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
}
