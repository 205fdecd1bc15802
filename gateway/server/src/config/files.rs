//! Reading the files that a configuration names.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use mcp_pep_common::encoding::sha256_array;
use mcp_pep_common::file_stamp::FileStamp;
use mcp_pep_policy::yaml::{Node, Problem, Source};
use mcp_pep_proxy::settings::{ProtectedFiles, TeamDirectory, read_plain};

use super::team_context::{CachedTexts, TeamLoadContext};

/// Reads the files of one load, and remembers how each looked just before.
pub(crate) struct Files {
    folder: PathBuf,
    pub(crate) stamps: Vec<(PathBuf, Option<FileStamp>)>,
    /// Files that may be half-written, each as it was last loaded. They are not read.
    pub(crate) incomplete: Vec<(PathBuf, Option<FileStamp>)>,
    /// The digests of the texts that stay in force until the next load.
    pub(crate) digests: HashMap<PathBuf, FileDigest>,
    pub(super) protected: ProtectedFiles,
    pub(super) skips_policies: bool,
    /// A text that is read in the place of a file.
    draft: Option<(PathBuf, String)>,
    team_context: Option<TeamLoadContext>,
}

pub(crate) type FileDigest = [u8; 32];

impl Files {
    pub(crate) fn beside(config: &Path) -> Self {
        Self {
            folder: config.parent().map(Path::to_owned).unwrap_or_default(),
            stamps: Vec::new(),
            incomplete: Vec::new(),
            digests: HashMap::new(),
            protected: ProtectedFiles::default(),
            skips_policies: false,
            draft: None,
            team_context: None,
        }
    }

    pub(super) fn with_draft(config: &Path, text: &str) -> Self {
        Self {
            draft: Some((config.to_owned(), text.to_owned())),
            ..Self::beside(config)
        }
    }

    /// Returns what `read` does, and the texts that it read.
    pub(super) fn for_team<T>(
        &mut self,
        team_context: TeamLoadContext,
        read: impl FnOnce(&mut Self) -> T,
    ) -> (T, CachedTexts) {
        self.team_context = Some(team_context);
        let result = read(self);
        let texts = self
            .team_context
            .take()
            .map(|team_context| team_context.read);
        (result, texts.unwrap_or_default())
    }

    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        match &self.team_context {
            Some(team_context) => team_context.team_directory.folder.join(path),
            None => self.folder.join(path),
        }
    }

    /// Returns the texts that are read in place of the files, while a team falls back to them.
    fn cached_texts(&self) -> Option<&CachedTexts> {
        self.team_context.as_ref()?.cached_texts.as_deref()
    }

    /// The path that `node` names, if whoever wrote it may read there.
    pub(super) fn permitted(&self, node: &Node<'_>) -> Result<PathBuf, Problem> {
        let path = self.resolve(node.text()?);
        if let Some(team_context) = &self.team_context {
            team_context.check_access(&path, |message| node.problem(message))?;
        }
        Ok(path)
    }

    /// The path of a secret that is read again whenever it is needed, and so has no last good text.
    pub(super) fn runtime_secret_path(&mut self, node: &Node<'_>) -> Result<PathBuf, Problem> {
        let path = self.permitted(node)?;
        self.protected.add_secret(&path);
        if self.cached_texts().is_none() {
            path.metadata().map_err(|error| {
                node.problem(format!("cannot read {}: {error}", path.display()))
            })?;
        }
        Ok(path)
    }

    pub(super) fn is_for_team(&self) -> bool {
        self.team_context.is_some()
    }

    /// The folder that a team's runtime secrets must stay within.
    pub(super) fn team_directory(&self) -> Option<TeamDirectory> {
        self.team_context
            .as_ref()
            .filter(|team_context| !team_context.may_read_any_file)
            .map(|team_context| team_context.team_directory.clone())
    }

    pub(crate) fn source_at(&mut self, path: &Path) -> Result<Source, Problem> {
        let name = path.display().to_string();
        self.protected.add_read_only(path);
        let text = match self.cached_texts().map(|texts| texts.get(path)) {
            Some(Some(earlier)) => Ok(earlier.text.clone()),
            Some(None) => Err(io::Error::other("it was not there before")),
            None => self.read(path),
        };
        let text = text.map_err(|cause| Problem::new(format!("cannot read {name}: {cause}")))?;
        if let Some(team_context) = &mut self.team_context {
            team_context.cache_text(path, &text);
        }
        if text.contains("PRIVATE KEY-----") {
            self.protected.add_secret(path);
        }
        self.digests.insert(path.to_owned(), sha256_array(&text));
        Ok(Source { name, text })
    }

    fn read(&mut self, path: &Path) -> io::Result<String> {
        if let Some((_, text)) = self.draft.take_if(|(drafted, _)| drafted == path) {
            return Ok(text);
        }
        if let Some(incomplete) = self
            .incomplete
            .iter()
            .find(|(incomplete, _)| incomplete == path)
        {
            self.stamps.push(incomplete.clone());
            return Err(io::Error::other("it is still being written"));
        }
        self.stamps.push((path.to_owned(), FileStamp::of(path)));
        let text = if self.is_for_team() {
            read_plain(path)
        } else {
            fs::read_to_string(path)
        };
        text.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                io::Error::other("it is not UTF-8 text; save it as UTF-8")
            }
            _ => error,
        })
    }

    /// The file that `node` names.
    pub(crate) fn source(&mut self, node: &Node<'_>) -> Result<Source, Problem> {
        self.source_at(&self.permitted(node)?)
            .map_err(|problem| node.problem(problem.message))
    }

    /// The files that changed after they were read, so that the load may have mixed two versions.
    pub(crate) fn changed_during_load(&self) -> Vec<(PathBuf, Option<FileStamp>)> {
        let has_changed = |file: &&(PathBuf, _)| {
            !self.incomplete.contains(file) && FileStamp::of(&file.0) != file.1
        };
        self.stamps.iter().filter(has_changed).cloned().collect()
    }
}
