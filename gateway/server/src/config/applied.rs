//! Whether the files on disk still say what is in force.

use std::collections::HashMap;
use std::path::PathBuf;

use mcp_pep_common::encoding::sha256;
use mcp_pep_common::file_stamp::FileStamp;

use super::{Config, FileDigest, files_in, team_name};

/// The files of the last load that succeeded.
pub(crate) struct AppliedFiles {
    files: HashMap<PathBuf, AppliedFile>,
    teams_folder: Option<PathBuf>,
    /// This is false if some of what the files said was not applied, or a later load failed.
    is_complete: bool,
}

struct AppliedFile {
    loaded: FileDigest,
    /// How the file looked when it was last compared, and whether its text was the loaded one.
    stamp: Option<FileStamp>,
    is_same: bool,
}

impl AppliedFiles {
    /// `unapplied` are the settings that need a restart.
    pub(crate) fn new(
        digests: HashMap<PathBuf, FileDigest>,
        config: &Config,
        unapplied: Vec<&str>,
    ) -> Self {
        let applied_file = |(path, loaded)| {
            (
                path,
                AppliedFile {
                    loaded,
                    stamp: None,
                    is_same: false,
                },
            )
        };
        Self {
            files: digests.into_iter().map(applied_file).collect(),
            teams_folder: config.teams.folder.clone(),
            is_complete: unapplied.is_empty() && config.teams.broken.is_empty(),
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(crate) fn note_failed_load(&mut self) {
        self.is_complete = false;
    }

    /// Reads the files that have been touched. One that was saved with the same text is no change.
    pub(crate) fn matches_disk(&mut self) -> bool {
        for (path, file) in &mut self.files {
            let stamp = FileStamp::of(path);
            if stamp != file.stamp {
                let is_plain = path.metadata().is_ok_and(|found| found.is_file());
                // A pipe, as in `--config <(...)`, cannot be read again.
                let is_as_loaded =
                    || std::fs::read(path).is_ok_and(|text| *sha256(text).as_ref() == file.loaded);
                file.is_same = stamp.is_some() && (!is_plain || is_as_loaded());
                file.stamp = stamp;
            }
        }
        let teams = self
            .teams_folder
            .as_deref()
            .and_then(|folder| files_in(folder).ok())
            .unwrap_or_default();
        let has_new_team = teams
            .iter()
            .any(|path| team_name(path).is_some() && !self.files.contains_key(path));
        self.is_complete && !has_new_team && self.files.values().all(|file| file.is_same)
    }
}
