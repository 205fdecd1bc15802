//! Finding where a file's part of the chain ends, without reading all of the file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::StoredRecord;
use super::lines::MAX_LINE_BYTES;
use crate::format::split_hash;
use crate::record::{Checkpoint, Members, RecordType};

/// This many bytes at a file's end nearly always hold a complete record.
const FIRST_WINDOW_BYTES: u64 = 64 << 10;

/// Returns the `seq` and the hash of a file's last complete record.
pub fn last_record(path: &Path) -> io::Result<Option<(u64, String)>> {
    find_last(path, seq_and_hash)
}

pub(crate) fn last_checkpoint(path: &Path) -> io::Result<Option<Checkpoint>> {
    find_last(path, |line| {
        let record = StoredRecord::parse(line)?;
        let is_checkpoint = record.record_type() == Some(RecordType::Checkpoint);
        is_checkpoint.then(|| Checkpoint::from_object(record.root()))
    })
}

/// Returns what `read` makes of the last complete line that it accepts.
fn find_last<T>(path: &Path, read: fn(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    for window in [FIRST_WINDOW_BYTES, MAX_LINE_BYTES, size] {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size.saturating_sub(window)))?;
        file.read_to_end(&mut tail)?;
        let lines = tail.split_inclusive(|byte| *byte == b'\n');
        if let Some(last) = lines.rev().find_map(|line| read(line.strip_suffix(b"\n")?)) {
            return Ok(Some(last));
        }
    }
    Ok(None)
}

/// Returns `None` unless `line` is a record.
fn seq_and_hash(line: &[u8]) -> Option<(u64, String)> {
    let seq = StoredRecord::parse(line)?.seq()?;
    let (_, hash) = split_hash(line)?;
    let hash = str::from_utf8(hash).ok()?;
    Some((seq, hash.to_owned()))
}
