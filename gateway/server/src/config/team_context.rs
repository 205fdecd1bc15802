//! Which files a team's file may read.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::yaml::Problem;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(super) struct Text {
    pub(super) text: String,
    /// Whether it was read from inside the team's fence.
    is_own: bool,
}

pub(super) type Texts = HashMap<PathBuf, Text>;

/// A team has `TEAM.*` and `TEAM/` in the folder, also after links are followed.
#[derive(Clone)]
pub(crate) struct TeamDirectory {
    pub(super) folder: PathBuf,
    team: String,
}

impl TeamDirectory {
    fn is_spelled_inside(&self, path: &Path, folder: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(folder) else {
            return false;
        };
        // Kubernetes keeps the real files in a folder named `..` and a time.
        let mut names = inside
            .iter()
            .map(|name| name.to_string_lossy())
            .skip_while(|name| name.len() > 2 && name.starts_with(".."));
        names
            .next()
            .is_some_and(|name| name.split('.').next() == Some(&self.team))
            && names.all(|name| name != "..")
    }

    fn holds(&self, path: &Path) -> bool {
        self.is_spelled_inside(path, &self.folder)
            && real(path)
                .zip(real(&self.folder))
                .is_some_and(|(path, folder)| self.is_spelled_inside(&path, &folder))
    }

    /// For a file that is read long after the load, when it may have become a link.
    pub(crate) fn read(&self, path: &Path) -> io::Result<String> {
        if self.holds(path) {
            read_plain(path)
        } else {
            Err(io::Error::other("it is not one of the team's own files"))
        }
    }
}

/// Where a file is once links are followed, or where it would be made. A dangling link is nowhere.
pub(super) fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let unmade =
        || Some(real(path.parent().filter(|_| !path.is_symlink())?)?.join(path.file_name()?));
    path.canonicalize().ok().or_else(unmade)
}

/// A pipe, or a huge file, would hold up every other team.
pub(super) fn read_plain(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        file if file.is_file() && file.len() <= MAX_FILE_BYTES => std::fs::read_to_string(path),
        _ => Err(io::Error::other("it is not a plain file of at most 64 MiB")),
    }
}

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
