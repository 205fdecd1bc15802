//! Reading one of the trail's files at any place, in blocks of whole lines.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memchr::{memchr, memchr_iter, memrchr};

use super::TrailError;
use super::lines::MAX_LINE_BYTES;
use crate::format::leading_time;

/// The usual size of a block. It fits in a processor's cache, and grows for a longer line.
pub(super) const BLOCK_BYTES: u64 = 64 << 10;

/// Lines that follow each other in a file.
#[derive(Default)]
pub(super) struct Block {
    /// The offset of `bytes` in the file.
    pub(super) start: u64,
    pub(super) bytes: Vec<u8>,
}

impl Block {
    pub(super) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Returns the range of each complete line, without its line end.
    pub(super) fn line_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        memchr_iter(b'\n', &self.bytes).map(move |end| {
            let line = start..end;
            start = end + 1;
            line
        })
    }

    pub(super) fn line(&self, range: Range<usize>) -> &[u8] {
        self.bytes.get(range).unwrap_or_default()
    }

    /// Returns the offset in the file, and the time, of each line that has a time.
    pub(super) fn times(&self) -> impl Iterator<Item = (u64, &str)> {
        self.line_ranges().filter_map(|range| {
            let offset = self.start + range.start as u64;
            Some((offset, leading_time(self.line(range))?))
        })
    }
}

pub(super) struct BlockFile {
    file: File,
    path: PathBuf,
    /// The file's length when it was opened. Nothing after that is read.
    pub(super) length: u64,
}

impl BlockFile {
    /// Returns `None` if retention has removed the file since the folder was listed.
    pub(super) fn open(path: &Path) -> Result<Option<Self>, TrailError> {
        let open = || {
            let file = File::open(path)?;
            let length = file.metadata()?.len();
            let path = path.to_owned();
            io::Result::Ok(Self { file, path, length })
        };
        match open() {
            Ok(opened) => Ok(Some(opened)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(TrailError::Read(path.into(), error)),
        }
    }

    /// Returns the lines that end at `end`. The block starts before `end`, unless that is 0.
    pub(super) fn block_before(&self, end: u64) -> Result<Block, TrailError> {
        let mut size = BLOCK_BYTES;
        loop {
            let mut block = self.read(end.saturating_sub(size)..end)?;
            if block.start == 0 {
                return Ok(block);
            }
            if let Some(line_end) = memchr(b'\n', &block.bytes)
                && line_end + 1 < block.bytes.len()
            {
                block.bytes.drain(..=line_end);
                block.start += line_end as u64 + 1;
                return Ok(block);
            }
            if size >= MAX_LINE_BYTES {
                return Ok(block);
            }
            size *= 4;
        }
    }

    /// Returns the lines from `start` on, or `None` if no complete line follows.
    pub(super) fn block_from(&self, start: u64) -> Result<Option<Block>, TrailError> {
        let mut size = BLOCK_BYTES;
        loop {
            let end = start.saturating_add(size).min(self.length);
            let mut block = self.read(start..end)?;
            if let Some(line_end) = memrchr(b'\n', &block.bytes) {
                block.bytes.truncate(line_end + 1);
                return Ok(Some(block));
            }
            if end == self.length || block.bytes.is_empty() {
                return Ok(None);
            }
            if size >= MAX_LINE_BYTES {
                return Ok(Some(block));
            }
            size *= 4;
        }
    }

    /// Returns the offset of the first line from `time` on, or else that of the last line's end. It
    /// is a binary search, and so takes the times in a file to rise.
    pub(super) fn offset_of(&self, time: &str) -> Result<u64, TrailError> {
        // Every line before `low` is earlier than `time`.
        let mut low = 0;
        let mut high = self.length;
        // Most files lie wholly after the time, and their first block shows that.
        let mut middle = 0;
        while high.saturating_sub(low) > BLOCK_BYTES {
            let block = self.block_from(middle)?.unwrap_or_default();
            // The block may start inside a line, whose rest must not pass for a line.
            match block.times().find(|(offset, _)| *offset > middle) {
                Some((offset, found)) if found < time => low = offset,
                _ => high = middle,
            }
            middle = low.midpoint(high);
        }
        while let Some(block) = self.block_from(low)? {
            if let Some((offset, _)) = block.times().find(|(_, found)| *found >= time) {
                return Ok(offset);
            }
            low = block.end();
        }
        Ok(low)
    }

    fn read(&self, range: Range<u64>) -> Result<Block, TrailError> {
        // A running gateway reads these blocks. Linux lets even a thread of low priority finish its
        // time slice, so a call on the same core would wait milliseconds at each of its steps.
        std::thread::yield_now();
        let size = range.end.saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(size as usize);
        let mut file = &self.file;
        file.seek(SeekFrom::Start(range.start))
            .and_then(|_| file.take(size).read_to_end(&mut bytes))
            .map_err(|error| TrailError::Read(self.path.clone(), error))?;
        Ok(Block {
            start: range.start,
            bytes,
        })
    }
}
