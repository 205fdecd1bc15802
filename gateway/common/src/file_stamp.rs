//! Telling that a file has changed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Enough of a file's metadata to tell that it was changed, or replaced by another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStamp {
    /// The file's path, with symlinks resolved.
    pub real_path: PathBuf,
    inode: u64,
    length: u64,
    /// The modification time, in seconds and nanoseconds.
    modified: (i64, i64),
}

impl FileStamp {
    /// Reads the stamp of the file at `path`, following symlinks. Returns `None` if that fails.
    pub fn of(path: &Path) -> Option<Self> {
        let real_path = path.canonicalize().ok()?;
        let metadata = real_path.metadata().ok()?;
        Some(Self {
            real_path,
            inode: metadata.ino(),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }
}
