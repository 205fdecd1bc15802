//! Which files a team's file may read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::yaml::Problem;
use mcp_pep_proxy::settings::TeamDirectory;

#[derive(Clone)]
pub(super) struct Text {
    pub(super) text: String,
    /// Whether it was read from inside the team's fence.
    is_own: bool,
}

pub(super) type Texts = HashMap<PathBuf, Text>;

/// What applies while one team's file is read.
pub(super) struct TeamLoadContext {
    pub(super) team_directory: TeamDirectory,
    pub(super) reads_anything: bool,
    /// Earlier texts, to be read instead of the files.
    pub(super) instead: Option<Arc<Texts>>,
    pub(super) read: Texts,
}

impl TeamLoadContext {
    pub(super) fn new(
        folder: &Path,
        team: &str,
        reads_anything: bool,
        instead: Option<Arc<Texts>>,
    ) -> Self {
        let team_directory = TeamDirectory {
            folder: folder.to_owned(),
            team: team.to_owned(),
        };
        Self {
            team_directory,
            reads_anything,
            instead,
            read: Texts::new(),
        }
    }

    /// An earlier text is judged by where it came from, whatever stands there now.
    fn is_own(&self, path: &Path) -> bool {
        match self.instead.as_ref().map(|texts| texts.get(path)) {
            Some(Some(text)) => text.is_own,
            Some(None) => self
                .team_directory
                .is_spelled_inside(path, &self.team_directory.folder),
            None => self.team_directory.holds(path),
        }
    }

    /// `problem` says where the fault is.
    pub(super) fn admit(
        &self,
        path: &Path,
        problem: impl FnOnce(String) -> Problem,
    ) -> Result<(), Problem> {
        if self.reads_anything || self.is_own(path) {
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

    pub(super) fn note(&mut self, path: &Path, text: &str) {
        self.read.insert(
            path.to_owned(),
            Text {
                text: text.to_owned(),
                is_own: self.is_own(path),
            },
        );
    }
}
