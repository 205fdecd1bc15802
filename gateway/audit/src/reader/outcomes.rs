//! Finding the outcomes of calls whose decisions are at hand.

use foldhash::HashMap;
use mcp_pep_wire::json::quoted;

use super::blocks::{BLOCK_BYTES, Block, BlockFile};
use super::{Position, StoredRecord, TrailError, TrailReader};
use crate::folder::Segment;
use crate::format::{leading_call_id, leading_type};

/// What a search has found out about the end of one call.
pub enum CallEnd {
    Recorded(StoredRecord<'static>),
    /// The call is still running, or its gateway was killed.
    NotRecorded,
    /// The search has not come far enough.
    Unknown,
}

/// A search from each decision onwards. An outcome usually follows within a few lines, but may be
/// hours later or never come. So the calls take turns, and no call can hold up the rest.
pub struct OutcomeSearch {
    segments: Vec<Segment>,
    /// The calls whose end is still unknown, by their id as JSON.
    open_calls: HashMap<Vec<u8>, OpenCall>,
    ends: Vec<CallEnd>,
}

struct OpenCall {
    /// The call's index in `ends`.
    index: usize,
    /// Where the search for its outcome goes on.
    next: FileOffset,
    blocks_read: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FileOffset {
    /// The file's index in `segments`.
    file: usize,
    offset: u64,
}

impl TrailReader {
    /// Begins a search. Each call is given by its id and the position after its decision.
    pub fn find_outcomes<'a>(
        &self,
        calls: impl Iterator<Item = (&'a str, &'a Position)>,
    ) -> OutcomeSearch {
        let segments: Vec<_> = self.chains().flatten().cloned().collect();
        let mut open_calls = HashMap::default();
        let mut ends = Vec::new();
        for (index, (call_id, position)) in calls.enumerate() {
            ends.push(CallEnd::Unknown);
            if let Some(file) = segments.iter().rposition(|segment| position.is_in(segment)) {
                let call = OpenCall {
                    index,
                    next: FileOffset {
                        file,
                        offset: position.offset,
                    },
                    blocks_read: 0,
                };
                open_calls.insert(quoted(call_id).into_bytes(), call);
            }
        }
        OutcomeSearch {
            segments,
            open_calls,
            ends,
        }
    }
}

impl OutcomeSearch {
    /// Goes on for about `max_bytes`. Returns whether the search is finished.
    pub fn read(&mut self, max_bytes: u64) -> Result<bool, TrailError> {
        for _ in 0..max_bytes.div_ceil(BLOCK_BYTES) {
            let calls = self.open_calls.values();
            let Some(call) = calls.min_by_key(|call| (call.blocks_read, call.next)) else {
                break;
            };
            let FileOffset { file, offset } = call.next;
            match self.block_at(file, offset)? {
                Some(block) => self.search_block(file, &block),
                None => self.leave_file(file, offset),
            }
        }
        Ok(self.open_calls.is_empty())
    }

    /// Returns the end of each call, in the order in which they were given.
    pub fn into_ends(self) -> Vec<CallEnd> {
        self.ends
    }

    fn block_at(&self, file: usize, offset: u64) -> Result<Option<Block>, TrailError> {
        if let Some(segment) = self.segments.get(file)
            && let Some(opened) = BlockFile::open(&segment.path)?
        {
            return opened.block_from(offset);
        }
        Ok(None)
    }

    /// Searches one block on behalf of every call, and moves the searches inside it to its end.
    fn search_block(&mut self, file: usize, block: &Block) {
        for line in block.line_ranges().map(|range| block.line(range)) {
            if leading_type(line) == Some(b"outcome")
                && let Some(call_id) = leading_call_id(line)
                && let Some(call) = self.open_calls.remove(call_id)
                && let Some(record) = StoredRecord::parse(line)
                && let Some(end) = self.ends.get_mut(call.index)
            {
                *end = CallEnd::Recorded(record.into_owned());
            }
        }
        let in_file = |offset| FileOffset { file, offset };
        let searched = in_file(block.start)..in_file(block.end());
        for call in self.open_calls.values_mut() {
            if searched.contains(&call.next) {
                call.next = searched.end;
                call.blocks_read += 1;
            }
        }
    }

    /// Moves the searches that stand at a file's end to the chain's next file, if it has one.
    fn leave_file(&mut self, file: usize, offset: u64) {
        let chain_of = |index: usize| self.segments.get(index).map(|segment| &segment.chain);
        let has_next = chain_of(file + 1) == chain_of(file);
        self.open_calls.retain(|_, call| {
            if call.next != (FileOffset { file, offset }) {
                return true;
            }
            call.next = FileOffset {
                file: file + 1,
                offset: 0,
            };
            if !has_next && let Some(end) = self.ends.get_mut(call.index) {
                *end = CallEnd::NotRecorded;
            }
            has_next
        });
    }
}
