//! Searching the trail from its end, with a fixed amount of work however long it is.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::{Filter, StoredRecord, TrailError, TrailReader};
use crate::folder::Segment;

#[derive(Default)]
pub struct RecentRecords {
    /// Newest first.
    pub records: Vec<StoredRecord<'static>>,
    /// Whether older records went unread.
    pub is_cut: bool,
}

impl TrailReader {
    /// Up to `most` records that pass `filter`, from the last `bytes` of the trail. Each chain gets
    /// an equal share of those.
    pub fn newest(
        &self,
        filter: &Filter,
        limit: usize,
        bytes: u64,
    ) -> Result<RecentRecords, TrailError> {
        let chains: Vec<_> = self
            .segments
            .chunk_by(|left, right| left.chain == right.chain)
            .collect();
        let (bytes_per_chain, mut all) =
            (bytes / chains.len().max(1) as u64, RecentRecords::default());
        for chain in chains {
            let found = newest_of_chain(chain, filter, limit, bytes_per_chain)?;
            all.records.extend(found.records);
            all.is_cut |= found.is_cut;
        }
        all.records
            .sort_by_cached_key(|record| Reverse(record.time().map(String::from)));
        all.is_cut |= all.records.len() > limit;
        all.records.truncate(limit);
        Ok(all)
    }
}

fn newest_of_chain(
    chain: &[Segment],
    filter: &Filter,
    limit: usize,
    mut bytes: u64,
) -> Result<RecentRecords, TrailError> {
    let (mut matcher, mut records) = (filter.matcher(), Vec::new());
    for Segment { path, .. } in chain.iter().rev() {
        let (tail, is_cut) = match read_tail(path, bytes) {
            // Retention has just removed it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            read => read.map_err(|error| TrailError::Read(path.clone(), error))?,
        };
        // A piece of a line, at either end, does not parse.
        for line in tail.rsplit(|byte| *byte == b'\n') {
            let Some(record) = matcher
                .might_match(line)
                .then(|| StoredRecord::parse(line))
                .flatten()
            else {
                continue;
            };
            record.check_format(path)?;
            if matcher.matches(&record) {
                if records.len() == limit {
                    return Ok(RecentRecords {
                        records,
                        is_cut: true,
                    });
                }
                records.push(record.into_owned());
            }
        }
        if is_cut {
            return Ok(RecentRecords { records, is_cut });
        }
        bytes = bytes.saturating_sub(tail.len() as u64);
    }
    Ok(RecentRecords {
        records,
        is_cut: false,
    })
}

/// The last `bytes` of a file, and whether there is more before them.
fn read_tail(path: &Path, bytes: u64) -> io::Result<(Vec<u8>, bool)> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(bytes),
    ))?;
    file.take(bytes).read_to_end(&mut tail)?;
    Ok((tail, start > 0))
}
