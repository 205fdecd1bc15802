//! The gateway's own files, which a stdio server's process is kept from.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const MAX_LINKS: usize = 40;

/// All paths are absolute. A folder stands for everything in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProtectedFiles {
    /// These can be neither read nor changed.
    pub secrets: BTreeSet<PathBuf>,
    read_only: BTreeSet<PathBuf>,
}

/// Where some paths lead now.
#[derive(Default)]
pub struct ResolvedPaths {
    pub targets: BTreeSet<PathBuf>,
    /// Every folder in which a name is looked up on the way. Whoever can replace an entry in one of
    /// them can make a path lead elsewhere.
    pub folders: BTreeSet<PathBuf>,
}

/// The inodes that no process may have a right to, each with the time at which it was made. A right
/// stays with its inode, so a file that is renamed to a protected name brings its rights along.
#[derive(Default, PartialEq)]
pub struct ProtectedInodes {
    unreadable: Inodes,
    unwritable: Inodes,
}

type Inodes = HashMap<(u64, u64), Option<SystemTime>>;

impl ProtectedFiles {
    pub fn add_secret(&mut self, path: &Path) {
        self.secrets.extend(std::path::absolute(path));
    }

    pub fn add_read_only(&mut self, path: &Path) {
        self.read_only.extend(std::path::absolute(path));
    }

    pub fn unreadable(&self) -> ResolvedPaths {
        ResolvedPaths::of(self.secrets.iter())
    }

    pub fn unwritable(&self) -> ResolvedPaths {
        ResolvedPaths::of(self.secrets.union(&self.read_only))
    }

    pub(crate) fn inodes(&self) -> ProtectedInodes {
        ProtectedInodes {
            unreadable: self.unreadable().inodes(),
            unwritable: self.unwritable().inodes(),
        }
    }
}

impl ResolvedPaths {
    fn of<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut places = Self::default();
        for path in paths {
            places.follow(path);
        }
        let targets = &places.targets;
        // Everything in a protected folder is protected with it.
        places
            .folders
            .retain(|folder| !folder.ancestors().any(|above| targets.contains(above)));
        places
    }

    fn follow(&mut self, path: &Path) {
        let reversed =
            |path: &Path| -> Vec<OsString> { path.iter().rev().map(OsString::from).collect() };
        let mut current = PathBuf::from("/");
        let mut remaining = reversed(path);
        let mut links = 0;
        while let Some(name) = remaining.pop() {
            match Path::new(&name).components().next() {
                Some(Component::RootDir) => current = PathBuf::from("/"),
                Some(Component::ParentDir) => {
                    current.pop();
                }
                Some(Component::Normal(name)) => {
                    self.folders.insert(current.clone());
                    let next = current.join(name);
                    // A known folder is no link, and most paths share their folders.
                    if !self.folders.contains(&next)
                        && links < MAX_LINKS
                        && let Ok(target) = next.read_link()
                    {
                        links += 1;
                        remaining.extend(reversed(&target));
                    } else {
                        current = next;
                    }
                }
                _ => {}
            }
        }
        self.targets.insert(current);
    }

    fn inodes(&self) -> Inodes {
        let found = self
            .targets
            .union(&self.folders)
            .filter_map(|path| path.metadata().ok());
        found
            .map(|file| ((file.dev(), file.ino()), file.created().ok()))
            .collect()
    }
}

impl ProtectedInodes {
    /// Whether a process that started at `started`, kept from `earlier`, has no right to any of these.
    pub(crate) fn are_covered_by(&self, earlier: &Self, started: SystemTime) -> bool {
        let are_covered = |now: &Inodes, earlier: &Inodes| {
            now.iter().all(|(inode, made)| {
                earlier.get(inode) == Some(made) || made.is_some_and(|made| made > started)
            })
        };
        are_covered(&self.unreadable, &earlier.unreadable)
            && are_covered(&self.unwritable, &earlier.unwritable)
    }
}
