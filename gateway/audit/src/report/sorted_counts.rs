//! Counting by key in bounded memory. A table that is full is written to a temporary file as a
//! sorted run, and the runs are merged at the end, as in an external sort.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek};
use std::mem::take;

use foldhash::HashMap;

use super::tally::{Tally, read_bytes, write_bytes};
use crate::reader::TrailError;

/// This byte follows each part of a key. It is in no UTF-8 text.
const END_OF_PART: u8 = 0xff;
/// What an entry takes beside its key: its slot in a table that is half full, and one in a run.
const ENTRY_BYTES: usize = 3 * size_of::<(Box<[u8]>, Tally)>();
/// This many runs are merged into one, which bounds the open files and their buffers.
const MAX_RUNS: usize = 128;
const BUFFER_BYTES: usize = 64 << 10;

/// A tally for each key of `N` parts.
pub(super) struct SortedCounts<const N: usize> {
    table: HashMap<Box<[u8]>, Tally>,
    used_bytes: usize,
    max_bytes: usize,
    /// These files have no name, so they vanish with the process and no other user can open them.
    runs: Vec<File>,
    key: Vec<u8>,
}

/// A run's next entry. Cursors sort by their keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    key: Vec<u8>,
    run: usize,
    tally: Tally,
}

/// The entries of several runs in the order of their keys, with the tallies of equal keys added up.
struct Merge {
    readers: Vec<BufReader<File>>,
    cursors: BinaryHeap<Reverse<Cursor>>,
    scratch: Vec<u8>,
}

impl<const N: usize> SortedCounts<N> {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            table: HashMap::default(),
            used_bytes: 0,
            max_bytes,
            runs: Vec::new(),
            key: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, parts: [&str; N], tally: &Tally) -> io::Result<()> {
        self.key.clear();
        for part in parts {
            self.key.extend_from_slice(part.as_bytes());
            self.key.push(END_OF_PART);
        }
        if let Some(sum) = self.table.get_mut(self.key.as_slice()) {
            sum.add(tally);
            return Ok(());
        }
        self.table.insert(self.key.as_slice().into(), tally.clone());
        self.used_bytes += self.key.len() + tally.last.len() + ENTRY_BYTES;
        if self.used_bytes > self.max_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Visits each key once, in the order of its bytes.
    pub(super) fn for_each(
        mut self,
        mut visit: impl FnMut([&str; N], &Tally) -> io::Result<()>,
    ) -> Result<(), TrailError> {
        if self.runs.is_empty() {
            for (key, tally) in self.take_sorted() {
                visit(parts_of(&key), &tally)?;
            }
            return Ok(());
        }
        self.spill().map_err(TrailError::TemporaryFile)?;
        let mut merge = Merge::new(self.runs).map_err(TrailError::TemporaryFile)?;
        let mut key = Vec::new();
        while let Some(tally) = merge.next(&mut key).map_err(TrailError::TemporaryFile)? {
            visit(parts_of(&key), &tally)?;
        }
        Ok(())
    }

    fn take_sorted(&mut self) -> Vec<(Box<[u8]>, Tally)> {
        let mut entries: Vec<_> = self.table.drain().collect();
        entries.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        self.used_bytes = 0;
        entries
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut run = RunWriter::new()?;
        for (key, tally) in self.take_sorted() {
            run.write(&key, &tally)?;
        }
        self.runs.push(run.finish()?);
        if self.runs.len() < MAX_RUNS {
            return Ok(());
        }
        let mut merge = Merge::new(take(&mut self.runs))?;
        let mut run = RunWriter::new()?;
        while let Some(tally) = merge.next(&mut self.key)? {
            run.write(&self.key, &tally)?;
        }
        self.runs.push(run.finish()?);
        Ok(())
    }
}

fn parts_of<const N: usize>(key: &[u8]) -> [&str; N] {
    let mut parts = key.split(|byte| *byte == END_OF_PART);
    std::array::from_fn(|_| str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default())
}

struct RunWriter(BufWriter<File>);

impl RunWriter {
    fn new() -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, file)))
    }

    fn write(&mut self, key: &[u8], tally: &Tally) -> io::Result<()> {
        write_bytes(&mut self.0, key)?;
        tally.write(&mut self.0)
    }

    /// Returns the file, ready to be read.
    fn finish(self) -> io::Result<File> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}

impl Cursor {
    /// Moves to the run's next entry. Returns false at its end.
    fn advance(&mut self, reader: &mut BufReader<File>, scratch: &mut Vec<u8>) -> io::Result<bool> {
        if reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        read_bytes(reader, &mut self.key)?;
        self.tally = Tally::read(reader, scratch)?;
        Ok(true)
    }
}

impl Merge {
    fn new(runs: Vec<File>) -> io::Result<Self> {
        let mut merge = Self {
            readers: Vec::new(),
            cursors: BinaryHeap::new(),
            scratch: Vec::new(),
        };
        for (run, file) in runs.into_iter().enumerate() {
            let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
            let mut cursor = Cursor {
                key: Vec::new(),
                run,
                tally: Tally::default(),
            };
            if cursor.advance(&mut reader, &mut merge.scratch)? {
                merge.cursors.push(Reverse(cursor));
            }
            merge.readers.push(reader);
        }
        Ok(merge)
    }

    /// Puts the next key into `key`, and returns its tally.
    fn next(&mut self, key: &mut Vec<u8>) -> io::Result<Option<Tally>> {
        let Some(Reverse(first)) = self.cursors.peek() else {
            return Ok(None);
        };
        key.clone_from(&first.key);
        let mut sum = Tally::default();
        while let Some(mut least) = self.cursors.peek_mut()
            && least.0.key == *key
        {
            let Reverse(cursor) = &mut *least;
            sum.add(&cursor.tally);
            let has_more = match self.readers.get_mut(cursor.run) {
                Some(reader) => cursor.advance(reader, &mut self.scratch)?,
                None => false,
            };
            if !has_more {
                PeekMut::pop(least);
            }
        }
        Ok(Some(sum))
    }
}
