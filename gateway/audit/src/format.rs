//! Format 1 of a record's line: the order of its members, its hash, and what a checkpoint signs.

pub(crate) const FORMAT_VERSION: u64 = 1;

/// The most records between two checkpoints. A longer unsigned run has been tampered with.
pub(crate) const MAX_UNSIGNED_RECORDS: u64 = 10_000;

/// The text between the hashed part of a line and its hash.
const HASH_PREFIX: &str = ",\"hash\":\"";

/// The length of a SHA-256 digest in base64url.
const HASH_LENGTH: usize = 43;

/// The length of a time such as `2027-01-01T04:16:58.285Z`.
const TIME_LENGTH: usize = 24;

/// Appends the part of a line that is hashed. `members` are the record's own, without braces.
#[inline]
pub(crate) fn push_hashed_text(
    out: &mut String,
    seq: u64,
    time: &str,
    type_name: &str,
    members: &str,
) {
    out.push_str("{\"v\":1,\"seq\":");
    out.push_str(itoa::Buffer::new().format(seq));
    out.push_str(",\"time\":\"");
    out.push_str(time);
    out.push_str("\",\"type\":\"");
    out.push_str(type_name);
    out.push('"');
    if !members.is_empty() {
        out.push(',');
        out.push_str(members);
    }
}

/// Appends the rest of a line: its hash, the closing brace and the line end.
#[inline]
pub(crate) fn push_hash(out: &mut Vec<u8>, hash: &str) {
    out.extend_from_slice(HASH_PREFIX.as_bytes());
    out.extend_from_slice(hash.as_bytes());
    out.extend_from_slice(b"\"}\n");
}

/// Splits a line into the text that is hashed and the hash that it states.
pub(crate) fn split_hash(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_suffix(b"\"}")?;
    let hash_start = line.len().checked_sub(HASH_LENGTH)?;
    let (before_hash, hash) = line.split_at_checked(hash_start)?;
    let hashed_text = before_hash.strip_suffix(HASH_PREFIX.as_bytes())?;
    Some((hashed_text, hash))
}

/// Returns a line from its third member on. That member is `time`, so unparsed lines sort by it.
pub(crate) fn time_sort_key(line: &[u8]) -> &[u8] {
    let mut parts = line.splitn(3, |byte| *byte == b',');
    parts.nth(2).unwrap_or_default()
}

/// Returns the time of an unparsed line. All recorded times have one length and zone, so they sort
/// as text.
pub(crate) fn leading_time(line: &[u8]) -> Option<&str> {
    let time = time_sort_key(line).strip_prefix(b"\"time\":\"")?;
    str::from_utf8(time.get(..TIME_LENGTH)?).ok()
}

/// Returns the type of an unparsed line, which is its fourth member.
pub(crate) fn leading_type(line: &[u8]) -> Option<&[u8]> {
    let fourth_member = line.split(|byte| *byte == b',').nth(3)?;
    let value = fourth_member.strip_prefix(b"\"type\":\"")?;
    value.split(|byte| *byte == b'"').next()
}

/// Returns the JSON value of an unparsed line's fifth member, if that is `call_id`, as it is in a
/// decision and in an outcome.
pub(crate) fn leading_call_id(line: &[u8]) -> Option<&[u8]> {
    let fifth_member = line.split(|byte| *byte == b',').nth(4)?;
    fifth_member.strip_prefix(b"\"call_id\":")
}

/// Returns what a checkpoint signs: its own place and time, and the hash of all before it.
pub(crate) fn signed_text(chain: &str, seq: u64, time: &str, head: &str) -> String {
    format!("mcp-pep audit {FORMAT_VERSION}\n{chain}\n{seq}\n{time}\n{head}")
}
