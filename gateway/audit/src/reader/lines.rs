//! Reading a chain's files, a line at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::slice;

use super::TrailError;
use crate::folder::Segment;

/// The longest line that is held in memory. No record comes near it, so a longer line is damage.
pub(super) const MAX_LINE_BYTES: u64 = 16 << 20;
const READ_BUFFER_BYTES: usize = 128 << 10;

/// A callback that is told how many more bytes have been read.
pub type Progress<'a> = &'a mut dyn FnMut(u64);

/// A cursor over the lines of one chain, across its files.
pub(super) struct ChainLines<'a> {
    unopened: slice::Iter<'a, Segment>,
    segment: Option<&'a Segment>,
    reader: Option<BufReader<File>>,
    /// The current line, without its line end.
    pub(super) line: Vec<u8>,
    /// The current line's number in its file, counted from 1.
    pub(super) line_number: u64,
    /// This is false if the current line is the last of its file and has no line end.
    pub(super) is_complete: bool,
}

impl<'a> ChainLines<'a> {
    /// The cursor starts before the first line.
    pub(super) fn new(segments: &'a [Segment]) -> Self {
        Self {
            unopened: segments.iter(),
            segment: None,
            reader: None,
            line: Vec::new(),
            line_number: 0,
            is_complete: false,
        }
    }

    /// Returns the path of the current file.
    pub(super) fn path(&self) -> &'a Path {
        self.segment.map_or(Path::new(""), |segment| &segment.path)
    }

    pub(super) fn chain_name(&self) -> &'a str {
        self.segment.map_or("", |segment| &segment.chain)
    }

    /// Moves to the next line. Returns false at the end of the chain.
    pub(super) fn advance(&mut self, progress: Progress<'_>) -> Result<bool, TrailError> {
        loop {
            let length = self.read_line()?;
            if length > 0 {
                progress(length);
                let has_line_end = self.line.pop_if(|end| *end == b'\n').is_some();
                // An overlong line must be reported as damage, and not excused as torn.
                self.is_complete = has_line_end || length == MAX_LINE_BYTES;
                self.line_number += 1;
                return Ok(true);
            }
            match self.unopened.next() {
                Some(segment) => self.open(segment)?,
                None => return Ok(false),
            }
        }
    }

    /// Returns the number of bytes read, which is 0 at the end of a file and before the first one.
    fn read_line(&mut self) -> Result<u64, TrailError> {
        self.line.clear();
        let Some(reader) = &mut self.reader else {
            return Ok(0);
        };
        match reader
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut self.line)
        {
            Ok(length) => Ok(length as u64),
            Err(error) => Err(TrailError::Read(self.path().into(), error)),
        }
    }

    fn open(&mut self, segment: &'a Segment) -> Result<(), TrailError> {
        let file = File::open(&segment.path)
            .map_err(|error| TrailError::Read(segment.path.clone(), error))?;
        self.segment = Some(segment);
        self.reader = Some(BufReader::with_capacity(READ_BUFFER_BYTES, file));
        self.line_number = 0;
        Ok(())
    }
}
