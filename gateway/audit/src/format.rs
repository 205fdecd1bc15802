//! Format 1 of a record's line: its hash, and what a checkpoint signs.

pub(crate) const FORMAT_VERSION: u64 = 1;

/// A checkpoint is written at least this often, so a longer unsigned run has been tampered with.
pub(crate) const MAX_UNSIGNED_RECORDS: u64 = 10_000;

pub(crate) const HASH_PREFIX: &str = ",\"hash\":\"";

const HASH_LENGTH: usize = 43;

/// Splits a line into the text that is hashed and the hash that it states.
pub(crate) fn split_hash(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_suffix(b"\"}")?;
    let (rest, hash) = line.split_at_checked(line.len().checked_sub(HASH_LENGTH)?)?;
    Some((rest.strip_suffix(HASH_PREFIX.as_bytes())?, hash))
}

/// What a checkpoint signs: its own place and time, and the hash of all before it.
pub(crate) fn signed_text(chain: &str, seq: u64, time: &str, head: &str) -> String {
    format!("mcp-pep audit {FORMAT_VERSION}\n{chain}\n{seq}\n{time}\n{head}")
}
