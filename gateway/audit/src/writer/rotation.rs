//! Going on in a new file, because the open one is full, old or displaced. All of this may block.
//!
//! Every file starts with a checkpoint, so that it verifies once the files before it are gone.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Trail;
use super::chain::Chain;
use super::output::{Displacement, Output};
use crate::folder::{lock_chain, open_or_create};
use crate::record::{FileDisplaced, Record};

const MAX_FILE_AGE: Duration = Duration::from_secs(24 * 3600);

impl Trail {
    pub(super) fn is_rotation_due(&self) -> bool {
        let output = self.output.lock();
        output.size >= self.config.file_size || output.opened.elapsed() > MAX_FILE_AGE
    }

    /// Finishes the open file and starts the next. Returns the old file, which is yet to be synced.
    pub(super) fn rotate(&self) -> io::Result<Arc<File>> {
        let current = self.output.lock().segment.clone();
        let next = current.next();
        // The file is created without the lock, since that syncs the folder and calls need not wait.
        let next_file = next.create()?;

        let mut output = self.output.lock();
        let finished = if output.segment == current && output.displacement().is_none() {
            self.write(&mut output, Chain::checkpoint)
        } else {
            Err(io::Error::other("the open one was displaced"))
        };
        if let Err(error) = finished {
            fs::remove_file(&next.path)?;
            return Err(error);
        }
        let old_file = output.file.clone();
        output.switch_to(next, next_file)?;
        drop(output);

        self.flush();
        Ok(old_file)
    }

    /// Starts a new file, and records what happened to the open one. No record goes into a file
    /// that has left the folder, since it may be about to be deleted.
    pub(super) fn replace_displaced_file(
        &self,
        output: &mut Output,
        how: Displacement,
    ) -> io::Result<()> {
        // Someone who deletes the file to make room gets that room, although it is still open here.
        if how == Displacement::Removed {
            output.file.set_len(0)?;
        }
        let displaced = output.segment.clone();
        let mut next = displaced.next();
        while next.path.exists() {
            next = next.next();
        }
        let next_file = next.create()?;
        let through = self.last_written_seq();

        // The policies and the lock file may have gone too.
        output.policies_stored = false;
        if let Ok(Some(lock)) = lock_chain(&self.folder, &displaced.chain) {
            output.lock = lock;
        }
        if let Err(error) = self.write_remainder(output) {
            fs::remove_file(&next.path)?;
            return Err(error);
        }
        output.switch_to(next, next_file)?;

        self.append(&Record::FileDisplaced(FileDisplaced {
            file: displaced.number,
            how: how.name().into(),
            through,
        }));
        self.metrics.files_displaced.inc();
        tracing::error!(
            file = %displaced.path.display(),
            "the open audit file was {} by another program, which can lose records; the chain goes on in a new file. Use audit.file_size and audit.retention, and not logrotate",
            how.name()
        );
        Ok(())
    }

    /// Writes the records that are already chained, and adds the next file's checkpoint.
    ///
    /// Those records cannot follow that checkpoint. They go under the displaced file's name, where
    /// they continue what it held.
    fn write_remainder(&self, output: &mut Output) -> io::Result<()> {
        let mut chain = self.chain.lock();
        if output.backlog.is_empty() && chain.pending.is_empty() {
            chain.checkpoint();
            return Ok(());
        }
        drop(chain);

        let file = open_or_create(&output.segment.path)?;
        output.switch_to(output.segment.clone(), file)?;
        self.write(output, Chain::checkpoint)?;
        output.file.sync_data()
    }
}
