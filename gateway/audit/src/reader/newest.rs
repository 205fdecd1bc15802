//! Searching the trail from its end, with a fixed amount of work however long it is.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::{Filter, StoredRecord, TrailError, TrailReader};
use crate::folder::Segment;
use crate::format::leading_call_id;
use crate::record::{Outcome, RecordType, key_of};

/// The result of [`TrailReader::newest`].
#[derive(Default)]
pub struct RecentRecords {
    /// The records that matched, newest first.
    pub records: Vec<StoredRecord<'static>>,
    /// The outcomes of the decisions among `records`, by their call's id.
    pub outcomes: HashMap<String, StoredRecord<'static>>,
    /// This is true if older records went unread or were left out.
    pub is_truncated: bool,
}

impl TrailReader {
    /// Returns up to `limit` records that pass `filter`, from the last `bytes` of the trail. Each
    /// chain gets an equal share of those bytes.
    pub fn newest(
        &self,
        filter: &Filter,
        limit: usize,
        bytes: u64,
    ) -> Result<RecentRecords, TrailError> {
        let bytes_per_chain = bytes / self.chains().count().max(1) as u64;
        let mut merged = RecentRecords::default();
        for segments in self.chains() {
            let recent = newest_of_chain(segments, filter, limit, bytes_per_chain)?;
            merged.records.extend(recent.records);
            merged.outcomes.extend(recent.outcomes);
            merged.is_truncated |= recent.is_truncated;
        }
        merged
            .records
            .sort_by_cached_key(|record| Reverse(record.time().map(String::from)));
        merged.is_truncated |= merged.records.len() > limit;
        merged.records.truncate(limit);
        Ok(merged)
    }
}

fn newest_of_chain(
    segments: &[Segment],
    filter: &Filter,
    limit: usize,
    mut bytes_left: u64,
) -> Result<RecentRecords, TrailError> {
    let mut matcher = filter.matcher();
    let mut recent = RecentRecords::default();
    let mut later_lines = LaterLines::default();
    for Segment { path, .. } in segments.iter().rev() {
        let tail = match read_tail(path, bytes_left) {
            Ok(tail) => tail,
            // Retention has just removed the file, and so all older ones too.
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            Err(error) => return Err(TrailError::Read(path.clone(), error)),
        };
        for line in tail.bytes.rsplit(|byte| *byte == b'\n') {
            let outcome_line = later_lines.swap(line);
            if !matcher.might_match(line) {
                continue;
            }
            // The tail may begin or end with a piece of a line, which does not parse.
            let Some(record) = StoredRecord::parse(line) else {
                continue;
            };
            record.check_format(path)?;
            if !matcher.matches(&record) {
                continue;
            }
            if recent.records.len() == limit {
                recent.is_truncated = true;
                return Ok(recent);
            }
            recent.records.push(record.into_owned());
            if let Some(outcome) = outcome_line.as_deref().and_then(StoredRecord::parse)
                && outcome.record_type() == Some(RecordType::Outcome)
                && let Some(call_id) = outcome.text(key_of!(Outcome, call_id))
            {
                let call_id = call_id.into_owned();
                recent.outcomes.insert(call_id, outcome.into_owned());
            }
        }
        if !tail.is_whole_file {
            recent.is_truncated = true;
            break;
        }
        bytes_left = bytes_left.saturating_sub(tail.bytes.len() as u64);
    }
    Ok(recent)
}

/// Read from its end, a chain has each outcome before its decision. This keeps the one until the
/// other comes, by their call's id.
#[derive(Default)]
struct LaterLines(HashMap<Box<[u8]>, Box<[u8]>>);

impl LaterLines {
    /// Returns the later line of the same call, or else keeps this one.
    fn swap(&mut self, line: &[u8]) -> Option<Box<[u8]>> {
        let call_id = leading_call_id(line)?;
        let later = self.0.remove(call_id);
        if later.is_none() {
            self.0.insert(call_id.into(), line.into());
        }
        later
    }
}

/// The end of a file.
struct Tail {
    bytes: Vec<u8>,
    is_whole_file: bool,
}

fn read_tail(path: &Path, max_bytes: u64) -> io::Result<Tail> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(max_bytes);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(Tail {
        bytes,
        is_whole_file: start == 0,
    })
}
