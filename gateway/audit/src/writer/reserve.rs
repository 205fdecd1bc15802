//! Disk space that is set aside, so that a gateway on a full disk can still start and block an
//! agent.

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::folder::open_or_create;

const RESERVE_BYTES: u64 = 4 << 20;
/// The reserve frees this much at a time, which is more than one start or one block needs.
const RELEASE_BYTES: u64 = 512 << 10;

/// A file that takes up space until the gateway needs that space.
pub struct DiskReserve {
    folder: PathBuf,
    /// This is true while part of the reserve is freed. Calls are refused meanwhile, or their
    /// records would use up that space.
    is_in_use: AtomicBool,
}

pub(super) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

impl DiskReserve {
    pub fn in_folder(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.to_owned(),
            is_in_use: AtomicBool::new(false),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join("reserve")
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Relaxed)
    }

    /// Frees a portion of the reserve, if the disk has less room than that.
    pub fn make_room(&self) {
        let is_full = free_bytes(&self.folder).is_ok_and(|free| free < RELEASE_BYTES);
        if !is_full {
            return;
        }
        let Ok(file) = OpenOptions::new().write(true).open(self.path()) else {
            return;
        };
        if !self.is_in_use.swap(true, Ordering::Relaxed) {
            tracing::error!("the disk of state_dir is full; calls are refused until there is room");
        }
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        file.set_len(length.saturating_sub(RELEASE_BYTES)).ok();
    }

    /// Makes the reserve whole, if the disk has room for that and for more records.
    pub(super) fn refill(&self) {
        let length = self.path().metadata().map_or(0, |metadata| metadata.len());
        let missing = RESERVE_BYTES.saturating_sub(length);
        let needed = missing + 2 * RELEASE_BYTES;
        let has_room = free_bytes(&self.folder).is_ok_and(|free| free > needed);
        if !has_room {
            return;
        }
        if missing > 0
            && let Ok(file) = open_or_create(&self.path())
        {
            // A file system that cannot set space aside has to do without.
            fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES).ok();
        }
        if self.is_in_use.swap(false, Ordering::Relaxed) {
            tracing::info!("the disk of state_dir has room again");
        }
    }
}
