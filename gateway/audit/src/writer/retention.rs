//! Removing the files that are older than the `retention` setting.

use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{fs, io};

use super::Trail;
use crate::folder::list_segments;
use crate::reader::last_record;
use crate::record::{Record, Retention};

impl Trail {
    /// Removes this chain's expired files, oldest first. Each removal is recorded, signed and synced
    /// before it is made, which is how the verifier tells it from tampering.
    pub(super) fn remove_expired(&self, retention: Duration) -> io::Result<()> {
        let current = self.output.lock().segment.clone();
        let mut closed = list_segments(&self.folder)?;
        closed.retain(|segment| segment.chain == current.chain && *segment < current);
        for segment in closed {
            let modified = segment.path.metadata()?.modified()?;
            let age = modified.elapsed().unwrap_or_default();
            if age < retention {
                break;
            }
            let (through, _hash) = last_record(&segment.path)?.unwrap_or_default();
            self.append(&Record::Retention(Retention {
                file: segment.number,
                through,
            }));
            self.chain.lock().checkpoint();
            if !self.flush() {
                break;
            }
            self.sync_open_file()?;
            fs::remove_file(&segment.path)?;
            // Removing many files must not look like a stalled disk.
            self.maintenance_heartbeat.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
