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

    pub fn holds(&self, path: &Path) -> bool {
        self.is_spelled_inside(path, &self.folder)
            && real(path)
                .zip(real(&self.folder))
                .is_some_and(|(path, folder)| self.is_spelled_inside(&path, &folder))
    }

    /// For a file that is read long after the load, when it may have become a link.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        if self.holds(path) {
            read_plain(path)
        } else {
            Err(io::Error::other("it is not one of the team's own files"))
        }
    }
}

/// Where a file is once links are followed, or where it would be made. A dangling link is nowhere.
pub fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let unmade =
        || Some(real(path.parent().filter(|_| !path.is_symlink())?)?.join(path.file_name()?));
    path.canonicalize().ok().or_else(unmade)
}

/// A pipe, or a huge file, would hold up every other team.
pub fn read_plain(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        file if file.is_file() && file.len() <= MAX_FILE_BYTES => std::fs::read_to_string(path),
        _ => Err(io::Error::other("it is not a plain file of at most 64 MiB")),
    }
}
