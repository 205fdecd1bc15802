//! Disk space that is set aside, so that a gateway on a full disk can still start and block an agent.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

const RESERVE_BYTES: u64 = 4 << 20;
/// What one start or one block may need, with room to spare.
const RELEASE_BYTES: u64 = 512 << 10;

pub struct DiskReserve {
    folder: PathBuf,
    /// While some of it is given up, calls are refused, or their records would use up that space.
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
        if !free_bytes(&self.folder).is_ok_and(|free| free < RELEASE_BYTES) {
            return;
        }
        let Ok(file) = OpenOptions::new().write(true).open(self.path()) else {
            return;
        };
        if !self.is_in_use.swap(true, Ordering::Relaxed) {
            tracing::error!("the disk of state_dir is full; calls are refused until there is room");
        }
        let length = file.metadata().map_or(0, |file| file.len());
        file.set_len(length.saturating_sub(RELEASE_BYTES)).ok();
    }

    /// Makes the reserve whole, if the disk has room for that and for more records.
    pub(super) fn refill(&self) {
        let missing =
            RESERVE_BYTES.saturating_sub(self.path().metadata().map_or(0, |file| file.len()));
        if !free_bytes(&self.folder).is_ok_and(|free| free > missing + 2 * RELEASE_BYTES) {
            return;
        }
        if missing > 0 {
            // A file system that cannot set space aside has to do without.
            let file = OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(self.path());
            file.and_then(|file| Ok(fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES)?))
                .ok();
        }
        if self.is_in_use.swap(false, Ordering::Relaxed) {
            tracing::info!("the disk of state_dir has room again");
        }
    }
}
