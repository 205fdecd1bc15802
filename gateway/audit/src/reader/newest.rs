//! Reading the trail from its newest record backwards, a bounded amount at a time.

use std::ops::{ControlFlow, Range};

use super::blocks::{BLOCK_BYTES, Block, BlockFile};
use super::{Cursor, Period, Position, Prefilter, StoredRecord, TrailError, TrailReader};
use crate::folder::Segment;
use crate::format::leading_time;

/// Why [`NewestFirst::read`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No older record is in the period.
    Finished,
    /// The visitor declined a record. That record comes again first.
    Declined,
    /// The number of bytes was reached.
    Paused,
}

/// A reading of all chains, merged by time, from the end of a period to its start.
pub struct NewestFirst {
    /// The chains that have more to read.
    chains: Vec<ChainReading>,
    period: Period,
    prefilter: Prefilter,
}

struct ChainReading {
    /// The files that have more to read. The last is the current one.
    segments: Vec<Segment>,
    file: Option<BlockFile>,
    /// The block that was read last. Before the first of a file, only its `start` is set.
    block: Block,
    /// The lines of `block` that passed the prefilter and are yet to be visited, oldest first.
    candidates: Vec<Range<usize>>,
    /// The time of the oldest line that has been read.
    oldest_time: Option<String>,
}

impl TrailReader {
    /// Begins a reading at the end of `period`, or where an earlier reading's `cursor` left off.
    pub fn newest_first(
        &self,
        period: Period,
        prefilter: Prefilter,
        cursor: Option<&Cursor>,
    ) -> NewestFirst {
        let mut chains = Vec::new();
        for segments in self.chains() {
            chains.extend(match cursor {
                None => Some(ChainReading::new(segments, u64::MAX)),
                Some(cursor) => ChainReading::resume(segments, cursor),
            });
        }
        NewestFirst {
            chains,
            period,
            prefilter,
        }
    }
}

impl NewestFirst {
    /// Goes on for about `max_bytes`. `visit` gets each record, with the position after it.
    pub fn read(
        &mut self,
        max_bytes: u64,
        mut visit: impl FnMut(StoredRecord<'_>, Position) -> ControlFlow<()>,
    ) -> Result<Stop, TrailError> {
        let mut bytes_read = 0;
        loop {
            self.chains.retain(|chain| chain.has_more(&self.period));
            let newest = self
                .chains
                .iter_mut()
                .max_by(|left, right| left.next_time().cmp(right.next_time()));
            let Some(chain) = newest else {
                return Ok(Stop::Finished);
            };
            if !chain.candidates.is_empty() {
                if chain.visit_next(&self.period, &mut visit)?.is_break() {
                    return Ok(Stop::Declined);
                }
            } else if bytes_read < max_bytes {
                bytes_read += chain.read_block(&self.period, &self.prefilter)?;
            } else {
                return Ok(Stop::Paused);
            }
        }
    }

    /// Returns where to go on, or `None` once the reading is finished.
    pub fn cursor(&self) -> Option<Cursor> {
        let positions = self.chains.iter().filter_map(ChainReading::position);
        let positions: Vec<_> = positions.collect();
        (!positions.is_empty()).then_some(Cursor(positions))
    }

    /// Returns the time after which every record has been visited, if some are still to come.
    pub fn time_reached(&self) -> Option<&str> {
        let time = self.chains.iter().map(ChainReading::next_time).max()?;
        (time != ChainReading::NOT_BEGUN).then_some(time)
    }
}

impl ChainReading {
    /// This sorts after every time, so that each chain is opened before any record is visited.
    const NOT_BEGUN: &str = "~";

    /// Reads from the offset `end` in the last of `segments`.
    fn new(segments: &[Segment], end: u64) -> Self {
        Self {
            segments: segments.to_vec(),
            file: None,
            block: Block {
                start: end,
                bytes: Vec::new(),
            },
            candidates: Vec::new(),
            oldest_time: None,
        }
    }

    /// Returns `None` if the cursor is past this chain, or retention has removed its file.
    fn resume(segments: &[Segment], cursor: &Cursor) -> Option<Self> {
        cursor.0.iter().find_map(|position| {
            let index = segments
                .iter()
                .position(|segment| position.is_in(segment))?;
            Some(Self::new(segments.get(..=index)?, position.offset))
        })
    }

    fn has_more(&self, period: &Period) -> bool {
        let is_at_start = self.segments.len() == 1 && self.block.start == 0;
        let is_exhausted = self.segments.is_empty() || (is_at_start && self.candidates.is_empty());
        !is_exhausted && !period.starts_after(self.next_time())
    }

    /// Returns a time that no record which is still to come exceeds.
    fn next_time(&self) -> &str {
        let next_line = self.candidates.last().cloned();
        let time = next_line.and_then(|range| leading_time(self.block.line(range)));
        time.or(self.oldest_time.as_deref())
            .unwrap_or(Self::NOT_BEGUN)
    }

    /// Returns the position after all that is still to come.
    fn position(&self) -> Option<Position> {
        let in_block = self.candidates.last().map_or(0, |range| range.end + 1);
        let offset = self.block.start + in_block as u64;
        Some(Position::new(self.segments.last()?, offset))
    }

    fn visit_next(
        &mut self,
        period: &Period,
        visit: &mut impl FnMut(StoredRecord<'_>, Position) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, TrailError> {
        if let Some(range) = self.candidates.last()
            && let Some(record) = StoredRecord::parse(self.block.line(range.clone()))
            && let Some(segment) = self.segments.last()
            && let Some(position) = self.position()
        {
            record.check_format(&segment.path)?;
            if period.contains(self.next_time()) && visit(record, position).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        self.candidates.pop();
        Ok(ControlFlow::Continue(()))
    }

    /// Reads the next older block. Returns what that cost, in bytes.
    fn read_block(&mut self, period: &Period, prefilter: &Prefilter) -> Result<u64, TrailError> {
        if self.block.start == 0 {
            self.segments.pop();
            self.file = None;
            self.block.start = u64::MAX;
        }
        if self.file.is_none() {
            self.open_file(period)?;
        }
        if let Some(file) = &self.file {
            self.block = file.block_before(self.block.start)?;
            self.candidates = prefilter.passing_lines(&self.block);
            if let Some((_, time)) = self.block.times().next() {
                self.oldest_time = Some(time.to_owned());
            }
        }
        Ok(BLOCK_BYTES.max(self.block.bytes.len() as u64))
    }

    /// Opens the current file, and skips what it has after the period.
    fn open_file(&mut self, period: &Period) -> Result<(), TrailError> {
        if let Some(segment) = self.segments.last() {
            self.file = BlockFile::open(&segment.path)?;
        }
        let end = match (&self.file, &period.until) {
            (None, _) => 0,
            (Some(file), None) => file.length,
            (Some(file), Some(until)) => file.offset_of(until)?,
        };
        self.block.start = self.block.start.min(end);
        Ok(())
    }
}
