//! The open file of the trail, and what waits to be written to it. All of this may block.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use mcp_pep_common::output_queue::OutputQueue;

use crate::folder::Segment;
use crate::policy_text::PolicyText;

pub(super) struct Output {
    pub(super) segment: Segment,
    /// The open file. It is shared so that it can be synced without the lock on this struct.
    pub(super) file: Arc<File>,
    inode: u64,
    pub(super) size: usize,
    pub(super) opened: Instant,
    /// The lines taken from the chain. After a failed write, those that are not complete in the
    /// file wait here.
    pub(super) backlog: Vec<u8>,
    /// The number of bytes of the backlog's first line that are in the file already.
    partial_line_bytes: usize,
    /// The chain's lock file, which keeps other gateways from writing the chain.
    pub(super) lock: File,
    /// The policies that records may name.
    pub(super) policies: Vec<PolicyText>,
    /// This is true if the folder is known to have the texts of all of `policies`.
    pub(super) policies_stored: bool,
    pub(super) stdout: Option<OutputQueue>,
}

/// What another program, such as logrotate, did to the open file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Displacement {
    Moved,
    Removed,
    Truncated,
}

impl Displacement {
    pub(super) fn name(self) -> &'static str {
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
        let inode = file.metadata()?.ino();
        let stdout = if copies_to_stdout {
            Some(OutputQueue::start("audit-stdout", io::stdout())?)
        } else {
            None
        };
        Ok(Self {
            segment,
            file: Arc::new(file),
            inode,
            size: 0,
            opened: Instant::now(),
            backlog: Vec::new(),
            partial_line_bytes: 0,
            lock,
            policies: Vec::new(),
            policies_stored: true,
            stdout,
        })
    }

    /// Makes `file` the open file. A line that was partly written is written to it from its start.
    pub(super) fn switch_to(&mut self, segment: Segment, file: File) -> io::Result<()> {
        let metadata = file.metadata()?;
        self.segment = segment;
        self.file = Arc::new(file);
        self.inode = metadata.ino();
        self.size = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
        self.opened = Instant::now();
        self.partial_line_bytes = 0;
        Ok(())
    }

    /// Returns `None` if the open file is still intact under its name, or if that cannot be told.
    pub(super) fn displacement(&self) -> Option<Displacement> {
        match self.segment.path.metadata() {
            Ok(at_path) if at_path.ino() == self.inode => {
                let has_shrunk = at_path.len() < self.size as u64;
                has_shrunk.then_some(Displacement::Truncated)
            }
            Ok(_) => Some(self.moved_or_removed()),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Some(self.moved_or_removed()),
                _ => None,
            },
        }
    }

    fn moved_or_removed(&self) -> Displacement {
        match self.file.metadata() {
            Ok(metadata) if metadata.nlink() == 0 => Displacement::Removed,
            _ => Displacement::Moved,
        }
    }

    /// Stores the policies' texts, if the folder may lack any of them.
    pub(super) fn store_policies(&mut self, folder: &Path) -> io::Result<()> {
        if !self.policies_stored {
            for policy in &self.policies {
                policy.keep(folder)?;
            }
            self.policies_stored = true;
        }
        Ok(())
    }

    /// Writes the backlog to the file. A line leaves the backlog only once all of it is written.
    pub(super) fn write_backlog(&mut self) -> io::Result<()> {
        while let Some(unwritten) = self.backlog.get(self.partial_line_bytes..)
            && !unwritten.is_empty()
        {
            let count = self.file.as_ref().write(unwritten)?;
            if count == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            self.size += count;
            let written_bytes = self.partial_line_bytes + count;
            let written = self.backlog.get(..written_bytes).unwrap_or_default();
            let complete_bytes = memchr::memrchr(b'\n', written).map_or(0, |end| end + 1);
            self.partial_line_bytes = written.len() - complete_bytes;
            self.backlog.drain(..complete_bytes);
        }
        Ok(())
    }
}
