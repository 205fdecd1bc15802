//! The files that are a team's own.

use std::io;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A team has `TEAM.*` and `TEAM/` in the folder, also after links are followed.
#[derive(Clone)]
pub struct TeamDirectory {
    pub folder: PathBuf,
    pub team: String,
}

impl TeamDirectory {
    /// Whether the path, as it is written, is one of the team's own in `folder`.
    pub fn is_spelled_inside(&self, path: &Path, folder: &Path) -> bool {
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

    /// Whether the path is the team's own, both as it is written and once links are followed.
    pub fn holds(&self, path: &Path) -> bool {
        if !self.is_spelled_inside(path, &self.folder) {
            return false;
        }
        match (real(path), real(&self.folder)) {
            (Some(path), Some(folder)) => self.is_spelled_inside(&path, &folder),
            _ => false,
        }
    }

    /// Reads one of the team's files. It is checked again, since it may have become a link since the load.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        if self.holds(path) {
            read_plain(path)
        } else {
            Err(io::Error::other("it is not one of the team's own files"))
        }
    }
}

/// Returns where a file is once links are followed, or where it would be made. Returns `None` for a
/// dangling link.
pub fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    if let Ok(existing) = path.canonicalize() {
        return Some(existing);
    }
    if path.is_symlink() {
        return None;
    }
    let folder = real(path.parent()?)?;
    Some(folder.join(path.file_name()?))
}

/// Reads a regular file of bounded size. A pipe, or a huge file, would hold up every other team.
pub fn read_plain(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        file if file.is_file() && file.len() <= MAX_FILE_BYTES => std::fs::read_to_string(path),
        _ => Err(io::Error::other("it is not a plain file of at most 64 MiB")),
    }
}
