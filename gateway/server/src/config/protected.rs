//! The gateway's own files, which a stdio server's process is kept from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// All paths are absolute. A folder stands for everything in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProtectedFiles {
    /// These can be neither read nor changed.
    pub(crate) secrets: BTreeSet<PathBuf>,
    pub(crate) read_only: BTreeSet<PathBuf>,
}

impl ProtectedFiles {
    pub(super) fn add_secret(&mut self, path: &Path) {
        self.secrets.extend(std::path::absolute(path));
    }

    pub(super) fn add_read_only(&mut self, path: &Path) {
        self.read_only.extend(std::path::absolute(path));
    }

    /// Whether a process that was confined by `earlier` at `started` is kept from all of these too.
    /// It cannot reach a file that was made later in the folder of a protected one.
    pub(crate) fn are_covered_by(&self, earlier: &Self, started: SystemTime) -> bool {
        let is_covered = |path: &PathBuf, known: &BTreeSet<PathBuf>| {
            let is_newer = || match path.metadata() {
                Ok(file) => file.created().is_ok_and(|created| created > started),
                Err(_) => true,
            };
            known.contains(path) || (known.iter().any(|other| other.parent() == path.parent()) && is_newer())
        };
        self.secrets.iter().all(|path| is_covered(path, &earlier.secrets))
            && self
                .read_only
                .iter()
                .all(|path| is_covered(path, &earlier.read_only) || is_covered(path, &earlier.secrets))
    }
}
