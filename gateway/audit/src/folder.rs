//! The files of a trail: `<chain>-<number>.jsonl`, and a lock for each chain.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use mcp_pep_common::id::unique_id;

const CHAIN_NAME_LENGTH: usize = 8;

/// One file of a chain. Segments sort by chain, and then from oldest to newest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Segment {
    pub chain: String,
    pub number: u64,
    pub path: PathBuf,
}

impl Segment {
    pub(crate) fn new(folder: &Path, chain: &str, number: u64) -> Self {
        Self {
            chain: chain.to_owned(),
            number,
            path: folder.join(format!("{chain}-{number:06}.jsonl")),
        }
    }

    /// Returns `None` if the file's name is not that of a segment.
    fn from_path(path: &Path) -> Option<Self> {
        let file_name = path.file_name()?.to_str()?;
        let (chain, number) = file_name.strip_suffix(".jsonl")?.rsplit_once('-')?;
        Some(Self {
            chain: chain.to_owned(),
            number: number.parse().ok()?,
            path: path.to_owned(),
        })
    }

    pub(crate) fn next(&self) -> Self {
        Self::new(self.folder(), &self.chain, self.number.saturating_add(1))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// Creates the file, which must not exist. The folder is synced, so that the name survives a
    /// power loss.
    pub(crate) fn create(&self) -> io::Result<File> {
        let folder = self.folder();
        create_private_folder(folder)?;
        let file = OpenOptions::new()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&self.path)?;
        File::open(folder)?.sync_all()?;
        Ok(file)
    }
}

/// Creates a folder that only the gateway's user can read, unless it exists.
pub(crate) fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

/// Opens a file for appending. If it is new, only the gateway's user can read it.
pub(crate) fn open_or_create(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

/// Returns every file of every chain, in order.
pub(crate) fn list_segments(folder: &Path) -> io::Result<Vec<Segment>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(folder)? {
        if let Some(segment) = Segment::from_path(&entry?.path()) {
            segments.push(segment);
        }
    }
    segments.sort();
    Ok(segments)
}

/// Locks a chain that no running gateway is writing, or else a new one. Returns the chain's name
/// and its lock file, which must stay open for as long as the chain is written.
pub(crate) fn acquire_chain(folder: &Path) -> io::Result<(String, File)> {
    let segments = list_segments(folder)?;
    let mut names: Vec<_> = segments.into_iter().map(|segment| segment.chain).collect();
    names.dedup();
    let new_name = unique_id().chars().take(CHAIN_NAME_LENGTH).collect();
    names.push(new_name);
    for name in names {
        if let Some(lock) = lock_chain(folder, &name)? {
            return Ok((name, lock));
        }
    }
    Err(io::Error::other("every chain is locked"))
}

/// Returns the chain's lock file, or `None` if the chain is locked already, even by this process.
pub(crate) fn lock_chain(folder: &Path, name: &str) -> io::Result<Option<File>> {
    let lock = open_or_create(&folder.join(format!("{name}.lock")))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}
