//! Searching the whole trail, oldest record first.

use std::io;
use std::path::Path;

use super::filter::Matcher;
use super::lines::ChainLines;
use super::{Filter, Progress, StoredRecord, TrailError, TrailReader};
use crate::format::time_sort_key;

/// The search's position in one chain.
struct ChainSearch<'a> {
    lines: ChainLines<'a>,
    matcher: Matcher<'a>,
}

impl TrailReader {
    /// Calls `on_match` with each record that passes `filter`, until it returns false. The chains
    /// are merged by time. Returns how many lines were not records.
    pub fn search(
        &self,
        filter: &Filter,
        progress: Progress<'_>,
        mut on_match: impl FnMut(StoredRecord<'_>) -> io::Result<bool>,
    ) -> Result<u64, TrailError> {
        let mut chains = Vec::new();
        for segments in self.chains() {
            let mut lines = ChainLines::new(segments);
            if lines.advance(progress)? {
                let matcher = filter.matcher();
                chains.push(ChainSearch { lines, matcher });
            }
        }

        let mut unreadable = 0;
        while let Some((index, ChainSearch { lines, matcher })) = earliest(&mut chains) {
            if lines.is_complete && matcher.might_match(&lines.line) {
                match StoredRecord::parse(&lines.line) {
                    Some(record) => {
                        record.check_format(lines.path())?;
                        if matcher.matches(&record) && !on_match(record)? {
                            break;
                        }
                    }
                    None => unreadable += 1,
                }
            }
            if !lines.advance(progress)? {
                chains.swap_remove(index);
            }
        }
        Ok(unreadable)
    }

    /// Calls `on_line` with each complete line, unparsed, and its file. It reads one chain after
    /// another, so the lines are not in the order of time.
    pub(crate) fn for_each_line(
        &self,
        progress: Progress<'_>,
        mut on_line: impl FnMut(&[u8], &Path) -> Result<(), TrailError>,
    ) -> Result<(), TrailError> {
        for segments in self.chains() {
            let mut lines = ChainLines::new(segments);
            while lines.advance(progress)? {
                if lines.is_complete {
                    on_line(&lines.line, lines.path())?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the chain whose current line is the oldest, with its index.
fn earliest<'a, 'b>(chains: &'a mut [ChainSearch<'b>]) -> Option<(usize, &'a mut ChainSearch<'b>)> {
    chains
        .iter_mut()
        .enumerate()
        .min_by(|(_, left), (_, right)| {
            time_sort_key(&left.lines.line).cmp(time_sort_key(&right.lines.line))
        })
}
