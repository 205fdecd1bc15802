//! The files of a trail: `<chain>-<number>.jsonl`, and a lock for each chain.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use mcp_pep_common::id::unique_id;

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

    pub(crate) fn next(&self) -> Self {
        Self::new(self.folder(), &self.chain, self.number.saturating_add(1))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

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

pub(crate) fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

/// Every file of every chain, in order.
pub(crate) fn list_segments(folder: &Path) -> io::Result<Vec<Segment>> {
    let segment = |path: PathBuf| {
        let (chain, number) = path
            .file_name()?
            .to_str()?
            .strip_suffix(".jsonl")?
            .rsplit_once('-')?;
        Some(Segment {
            chain: chain.to_owned(),
            number: number.parse().ok()?,
            path: path.clone(),
        })
    };
    let paths: Vec<_> = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()?;
    let mut segments: Vec<_> = paths.into_iter().filter_map(segment).collect();
    segments.sort();
    Ok(segments)
}

/// Takes a chain that no running gateway is writing, or starts one. It is ours while the file is open.
pub(crate) fn acquire_chain(folder: &Path) -> io::Result<(String, File)> {
    let mut names: Vec<_> = list_segments(folder)?
        .into_iter()
        .map(|segment| segment.chain)
        .collect();
    names.dedup();
    for name in names
        .into_iter()
        .chain([unique_id().chars().take(8).collect()])
    {
        if let Some(lock) = lock_chain(folder, &name)? {
            return Ok((name, lock));
        }
    }
    Err(io::Error::other("every chain is locked"))
}

/// `None` if the chain is locked already, even by this process.
pub(crate) fn lock_chain(folder: &Path, name: &str) -> io::Result<Option<File>> {
    let path = folder.join(format!("{name}.lock"));
    let lock = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}
