//! Which files a team's file may read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::yaml::Problem;
use mcp_pep_proxy::settings::TeamDirectory;

#[derive(Clone)]
pub(super) struct CachedText {
    pub(super) text: String,
    /// Whether the file was among the team's own when it was read.
    is_in_team_directory: bool,
}

pub(super) type CachedTexts = HashMap<PathBuf, CachedText>;

/// What applies while one team's file is read.
pub(super) struct TeamLoadContext {
    pub(super) team_directory: TeamDirectory,
    pub(super) may_read_any_file: bool,
    /// Earlier texts, to be read instead of the files.
    pub(super) cached_texts: Option<Arc<CachedTexts>>,
    pub(super) read: CachedTexts,
}

impl TeamLoadContext {
    pub(super) fn new(
        folder: &Path,
        team: &str,
        may_read_any_file: bool,
        cached_texts: Option<Arc<CachedTexts>>,
    ) -> Self {
        let team_directory = TeamDirectory {
            folder: folder.to_owned(),
            team: team.to_owned(),
        };
        Self {
            team_directory,
            may_read_any_file,
            cached_texts,
            read: CachedTexts::new(),
        }
    }

    /// An earlier text is judged by where it came from, whatever stands there now.
    fn is_in_team_directory(&self, path: &Path) -> bool {
        match self.cached_texts.as_ref().map(|texts| texts.get(path)) {
            Some(Some(text)) => text.is_in_team_directory,
            Some(None) => self
                .team_directory
                .is_spelled_inside(path, &self.team_directory.folder),
            None => self.team_directory.holds(path),
        }
    }

    /// Fails unless the team may read `path`. `problem` gives the error its place.
    pub(super) fn check_access(
        &self,
        path: &Path,
        problem: impl FnOnce(String) -> Problem,
    ) -> Result<(), Problem> {
        if self.may_read_any_file || self.is_in_team_directory(path) {
            return Ok(());
        }
        let team = &self.team_directory.team;
        Err(problem(format!(
            "a team's file may read only `{team}.*` and `{team}/` beside it, also through links"
        ))
        .hint(format!(
            "gateway.yaml can allow more, with `servers_dir.permit: {{ {team}: [files] }}`"
        )))
    }

    pub(super) fn cache_text(&mut self, path: &Path, text: &str) {
        self.read.insert(
            path.to_owned(),
            CachedText {
                text: text.to_owned(),
                is_in_team_directory: self.is_in_team_directory(path),
            },
        );
    }
}
