//! Telling that a file has changed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Enough of a file's metadata to tell that it was changed, or replaced by another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStamp {
    pub real_path: PathBuf,
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl FileStamp {
    pub fn of(path: &Path) -> Option<Self> {
        let real_path = path.canonicalize().ok()?;
        let file = real_path.metadata().ok()?;
        Some(Self {
            real_path,
            inode: file.ino(),
            length: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
        })
    }
}
