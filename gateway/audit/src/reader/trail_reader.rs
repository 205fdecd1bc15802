//! Opening a trail's folder for reading.

use std::io;
use std::path::{Path, PathBuf};

use super::TrailError;
use crate::folder::{Segment, list_segments};
use crate::policy_text::PolicyText;

/// The files that a trail had when it was opened. A gateway may be writing them meanwhile.
pub struct TrailReader {
    folder: PathBuf,
    segments: Vec<Segment>,
}

impl TrailReader {
    pub fn open(folder: &Path) -> Result<Self, TrailError> {
        let segments = match list_segments(folder) {
            Ok(segments) => segments,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(TrailError::Read(folder.into(), error)),
        };
        if segments.is_empty() {
            return Err(TrailError::Empty(folder.into()));
        }
        Ok(Self {
            folder: folder.into(),
            segments,
        })
    }

    /// Returns the size of all the files, in bytes.
    pub fn size(&self) -> u64 {
        self.segments
            .iter()
            .filter_map(|segment| segment.path.metadata().ok())
            .map(|metadata| metadata.len())
            .sum()
    }

    pub fn policy_path(&self, digest: &str) -> PathBuf {
        PolicyText::path(&self.folder, digest)
    }

    /// Returns the name of each chain. Each replica that uses the folder writes one.
    pub fn chain_names(&self) -> Vec<String> {
        let firsts = self.chains().filter_map(<[Segment]>::first);
        firsts.map(|segment| segment.chain.clone()).collect()
    }

    /// Returns the files of each chain, oldest first.
    pub(super) fn chains(&self) -> impl Iterator<Item = &[Segment]> {
        self.segments
            .chunk_by(|left, right| left.chain == right.chain)
    }
}
