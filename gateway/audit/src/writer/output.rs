//! The open file of the trail: writing it, and going on in the next one. All of this may block.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use mcp_pep_common::output_queue::OutputQueue;

use super::chain::Chain;
use super::{RefusalKind, Trail};
use crate::folder::{Segment, lock_chain};
use crate::policy_text::PolicyText;
use crate::record::{FileDisplaced, Record, Summary};

pub(super) struct Output {
    pub(super) segment: Segment,
    pub(super) file: Arc<File>,
    inode: u64,
    pub(super) size: usize,
    pub(super) opened: Instant,
    /// Lines taken from the chain. After a failed write, those that are not whole in the file wait here.
    backlog: Vec<u8>,
    /// How many bytes of the backlog's first line are in the file already.
    partial_line_bytes: usize,
    lock: File,
    /// The policies that records may name, and whether the folder is known to hold their texts.
    policies: Vec<PolicyText>,
    policies_stored: bool,
    stdout: Option<OutputQueue>,
}

/// What another program, such as logrotate, did to the open file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Displacement {
    Moved,
    Removed,
    Truncated,
}

impl Displacement {
    fn name(self) -> &'static str {
        match self {
            Self::Moved => "moved",
            Self::Removed => "removed",
            Self::Truncated => "truncated",
        }
    }
}

impl Output {
    pub(super) fn create(segment: Segment, lock: File, copies_to_stdout: bool) -> io::Result<Self> {
        let file = segment.create()?;
        Ok(Self {
            inode: file.metadata()?.ino(),
            file: Arc::new(file),
            size: 0,
            opened: Instant::now(),
            backlog: Vec::new(),
            partial_line_bytes: 0,
            policies: Vec::new(),
            policies_stored: true,
            stdout: copies_to_stdout
                .then(|| OutputQueue::start("audit-stdout", io::stdout()))
                .transpose()?,
            segment,
            lock,
        })
    }

    fn switch_to(&mut self, segment: Segment, file: File) -> io::Result<()> {
        let found = file.metadata()?;
        self.inode = found.ino();
        self.size = usize::try_from(found.len()).unwrap_or(usize::MAX);
        (
            self.segment,
            self.file,
            self.opened,
            self.partial_line_bytes,
        ) = (segment, Arc::new(file), Instant::now(), 0);
        Ok(())
    }

    fn displacement(&self) -> Option<Displacement> {
        match self.segment.path.metadata() {
            Ok(named) if named.ino() == self.inode => {
                return (named.len() < self.size as u64).then_some(Displacement::Truncated);
            }
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return None;
            }
            _ => {}
        }
        let is_removed = self.file.metadata().is_ok_and(|open| open.nlink() == 0);
        Some(if is_removed {
            Displacement::Removed
        } else {
            Displacement::Moved
        })
    }

    fn write_backlog(&mut self) -> io::Result<()> {
        while let Some(rest @ [_, ..]) = self.backlog.get(self.partial_line_bytes..) {
            let count = self.file.as_ref().write(rest)?;
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.size += count;
            let done = self
                .backlog
                .get(..self.partial_line_bytes + count)
                .unwrap_or_default();
            let whole_lines = memchr::memrchr(b'\n', done).map_or(0, |end| end + 1);
            self.partial_line_bytes = done.len() - whole_lines;
            self.backlog.drain(..whole_lines);
        }
        Ok(())
    }
}

impl Trail {
    /// Stores a policy's text ahead of any record that names it.
    pub fn keep_policy(&self, policy: &PolicyText) {
        let is_stored = policy.keep(&self.folder).is_ok();
        let mut output = self.output.lock();
        output.policies_stored &= is_stored;
        output.policies.push(policy.clone());
    }

    /// Writes all that is pending, and returns whether that worked.
    pub fn flush(&self) -> bool {
        let mut output = self.output.lock();
        let result = match output.displacement() {
            Some(how) => self.replace_displaced_file(&mut output, how),
            None => Ok(()),
        };
        let result = result.and_then(|()| self.write(&mut output, |_| {}));
        match (
            self.writable.swap(result.is_ok(), Ordering::Relaxed),
            &result,
        ) {
            (true, Err(error)) => {
                tracing::error!(%error, "cannot write the audit trail; calls are refused until it can be")
            }
            (false, Ok(())) => tracing::info!("the audit trail can be written again"),
            _ => {}
        }
        result.is_ok()
    }

    /// Lets go of the texts of policies that are no longer in force.
    pub(super) fn drop_unused_policies(&self) {
        let mut output = self.output.lock();
        if output.policies_stored {
            output
                .policies
                .retain(|policy| Arc::strong_count(&policy.text) > 1);
        }
    }

    /// `then` adds to the chain, for the write after this one.
    fn write(&self, output: &mut Output, then: impl FnOnce(&mut Chain)) -> io::Result<()> {
        let new_lines_start = output.backlog.len();
        let seq = {
            let mut chain = self.chain.lock();
            if output.backlog.is_empty() {
                std::mem::swap(&mut output.backlog, &mut chain.pending);
            } else {
                output.backlog.append(&mut chain.pending);
            }
            let seq = chain.seq;
            then(&mut chain);
            seq
        };
        if let (Some(stdout), Some(lines @ [_, ..])) =
            (&output.stdout, output.backlog.get(new_lines_start..))
            && !stdout.offer(lines)
        {
            let kind = RefusalKind {
                caller: None,
                cause: "missing_from_stdout",
                rule: None,
            };
            self.refusal_limiter.count(
                kind,
                memchr::memchr_iter(b'\n', lines).count() as u64,
                Summary::default,
            );
        }
        if !output.policies_stored {
            output
                .policies
                .iter()
                .try_for_each(|policy| policy.keep(&self.folder))?;
            output.policies_stored = true;
        }
        output.write_backlog()?;
        self.written.store(seq, Ordering::Release);
        Ok(())
    }

    /// Every file starts with a checkpoint, so that it verifies once those before it are gone.
    /// Returns the old file, which is yet to be synced.
    pub(super) fn rotate(&self) -> io::Result<Arc<File>> {
        let current = self.output.lock().segment.clone();
        let next = current.next();
        // This syncs the folder, and calls need not wait for that.
        let file = next.create()?;
        let mut output = self.output.lock();
        let finished = if output.segment == current && output.displacement().is_none() {
            self.write(&mut output, Chain::checkpoint)
        } else {
            Err(io::Error::other("the open one was displaced"))
        };
        if let Err(error) = finished {
            std::fs::remove_file(&next.path)?;
            return Err(error);
        }
        let old_file = output.file.clone();
        output.switch_to(next, file)?;
        drop(output);
        self.flush();
        Ok(old_file)
    }

    /// No record goes into a file that has left the folder, since it may be about to be deleted.
    fn replace_displaced_file(&self, output: &mut Output, how: Displacement) -> io::Result<()> {
        // Someone who deletes the file to make room gets that room, although it is still open here.
        if how == Displacement::Removed {
            output.file.set_len(0)?;
        }
        let current = output.segment.clone();
        let mut next = current.next();
        while next.path.exists() {
            next = next.next();
        }
        let (file, through) = (next.create()?, self.records_written());
        // The rest of the folder may have gone too.
        output.policies_stored = false;
        if let Ok(Some(lock)) = lock_chain(&self.folder, &current.chain) {
            output.lock = lock;
        }
        if let Err(error) = self.write_remainder(output) {
            std::fs::remove_file(&next.path)?;
            return Err(error);
        }
        output.switch_to(next, file)?;
        self.append(&Record::FileDisplaced(FileDisplaced {
            file: current.number,
            how: how.name().into(),
            through,
        }));
        self.metrics.files_displaced.inc();
        tracing::error!(
            file = %current.path.display(),
            "the open audit file was {} by another program, which can lose records; the chain goes on in a new file. Use audit.file_size and audit.retention, and not logrotate",
            how.name()
        );
        Ok(())
    }

    /// Records that are already chained cannot follow the next file's checkpoint. They go under the
    /// displaced file's name, where they continue what it held.
    fn write_remainder(&self, output: &mut Output) -> io::Result<()> {
        {
            let mut chain = self.chain.lock();
            if output.backlog.is_empty() && chain.pending.is_empty() {
                chain.checkpoint();
                return Ok(());
            }
        }
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&output.segment.path)?;
        output.switch_to(output.segment.clone(), file)?;
        self.write(output, Chain::checkpoint)?;
        output.file.sync_data()
    }

    /// Signs and syncs everything. What cannot be written goes to the log, so that it is not lost.
    pub(super) fn close(&self) {
        self.chain.lock().checkpoint();
        let is_written = self.flush();
        let output = self.output.lock();
        if !is_written {
            self.log_unwritten(&output.backlog);
        }
        if let Err(error) = output.file.sync_data() {
            tracing::error!(%error, "cannot sync the audit trail");
        }
        if let Some(stdout) = &output.stdout {
            stdout.flush();
        }
    }

    pub(super) fn log_unwritten(&self, backlog: &[u8]) {
        let records = [backlog, &self.chain.lock().pending].concat();
        tracing::error!(records = %String::from_utf8_lossy(&records), "these audit records could not be written");
    }
}
