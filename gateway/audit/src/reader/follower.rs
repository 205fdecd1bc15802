//! Reading each recent record once, while the trail grows.

use std::path::PathBuf;

use foldhash::HashMap;
use jiff::Timestamp;

use super::blocks::BlockFile;
use super::period::as_recorded;
use super::{StoredRecord, TrailError, TrailReader};

/// The recent files, and how far each has been read.
#[derive(Default)]
pub(crate) struct Follower {
    /// The file with the newest records comes first.
    files: Vec<FollowedFile>,
}

struct FollowedFile {
    path: PathBuf,
    /// The offset of the first line that is recent enough.
    start: u64,
    /// The offset of the first line that is yet to be read.
    next: u64,
    /// The file's length at the last refresh.
    end: u64,
}

impl Follower {
    /// Finds out what the trail now has from `since` on.
    pub(crate) fn refresh(
        &mut self,
        reader: &TrailReader,
        since: Timestamp,
    ) -> Result<(), TrailError> {
        let since = as_recorded(since);
        let known = self.files.iter().map(|file| (&file.path, file.next));
        let known: HashMap<_, _> = known.collect();
        let mut files = Vec::new();
        for segments in reader.chains() {
            for (age, segment) in segments.iter().rev().enumerate() {
                let Some(file) = BlockFile::open(&segment.path)? else {
                    continue;
                };
                let start = file.offset_of(&since)?;
                let read = known.get(&segment.path).copied().unwrap_or_default();
                let followed = FollowedFile {
                    path: segment.path.clone(),
                    start,
                    next: start.max(read),
                    end: file.length,
                };
                files.push((age, followed));
                if start > 0 {
                    break;
                }
            }
        }
        files.sort_by_key(|(age, _)| *age);
        self.files = files.into_iter().map(|(_, file)| file).collect();
        Ok(())
    }

    /// Visits about `max_bytes` of the unread records. Returns whether none is left.
    pub(crate) fn read(
        &mut self,
        max_bytes: u64,
        mut visit: impl FnMut(&StoredRecord<'_>),
    ) -> Result<bool, TrailError> {
        let mut bytes_read = 0;
        for followed in &mut self.files {
            if followed.next >= followed.end {
                continue;
            }
            if let Some(file) = BlockFile::open(&followed.path)? {
                while let Some(block) = file.block_from(followed.next)? {
                    if bytes_read >= max_bytes {
                        return Ok(false);
                    }
                    for range in block.line_ranges() {
                        if let Some(record) = StoredRecord::parse(block.line(range)) {
                            record.check_format(&followed.path)?;
                            visit(&record);
                        }
                    }
                    followed.next = block.end();
                    bytes_read += block.bytes.len() as u64;
                }
            }
            // Whatever is left is a torn line, or one that is still being written.
            followed.end = followed.next;
        }
        Ok(true)
    }

    /// Returns how much of the recent bytes has been read. It is 100 only if all have.
    pub(crate) fn percent_read(&self) -> u64 {
        let mut read = 0;
        let mut all = 0;
        for file in &self.files {
            read += file.next - file.start;
            all += file.end.max(file.next) - file.start;
        }
        (100 * read).checked_div(all).unwrap_or(100)
    }
}
