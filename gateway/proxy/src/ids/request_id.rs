//! The ids under which requests of the 2025 revisions go to an HTTP server.
//!
//! Servers route answers and store events by the request's id, often across sessions, and clients
//! all count from zero. So each request goes upstream under an id that is made of its call id, and
//! the answer gets the client's id back.

use std::ops::Range;

use compact_str::CompactString;

use crate::cause::Cause;

const ID_PREFIX: &str = "\"mcp-pep-";
/// An upstream id ends within this many bytes after the colon that precedes it.
pub(crate) const MAX_ID_SPAN: usize = 128;

/// An integer id is at least this and below twice this, which JavaScript still reads exactly.
const FIRST_INTEGER_ID: u64 = 1 << 52;
/// This many of a call id's hex digits make an integer id.
const DIGITS_IN_INTEGER_ID: usize = 13;

/// An id that the gateway gave to a request.
#[derive(Clone, Copy)]
pub(crate) enum UpstreamId<'a> {
    /// A string, with this call id in it.
    Text(&'a [u8]),
    Integer(u64),
}

impl UpstreamId<'_> {
    pub(crate) fn is_of(self, call_id: &str) -> bool {
        match self {
            Self::Text(text) => text == call_id.as_bytes(),
            Self::Integer(number) => number == integer_id(call_id),
        }
    }
}

/// Returns the JSON of the id under which a call goes upstream. A string is the default, since it is
/// longer, and since some servers keep a number in 32 bits.
pub(crate) fn upstream_id(call_id: &str, is_integer: bool) -> String {
    if is_integer {
        return integer_id(call_id).to_string();
    }
    [ID_PREFIX, call_id, "\""].concat()
}

fn integer_id(call_id: &str) -> u64 {
    let digits = call_id.get(..DIGITS_IN_INTEGER_ID).unwrap_or_default();
    FIRST_INTEGER_ID + u64::from_str_radix(digits, 16).unwrap_or_default()
}

/// If `json` starts with an upstream id, returns it and its range.
pub(crate) fn find_upstream_id(json: &[u8]) -> Option<(UpstreamId<'_>, Range<usize>)> {
    let value = json.trim_ascii_start();
    let start = json.len() - value.len();
    let Some(rest) = value.strip_prefix(ID_PREFIX.as_bytes()) else {
        let digits = value.iter().take(MAX_ID_SPAN);
        let length = digits.take_while(|byte| byte.is_ascii_digit()).count();
        let number = str::from_utf8(value.get(..length)?).ok()?.parse().ok()?;
        let is_ours = (FIRST_INTEGER_ID..2 * FIRST_INTEGER_ID).contains(&number);
        return is_ours.then_some((UpstreamId::Integer(number), start..start + length));
    };
    let length = rest
        .iter()
        .take(MAX_ID_SPAN)
        .position(|byte| *byte == b'"')?;
    let end = start + ID_PREFIX.len() + length + 1;
    Some((UpstreamId::Text(rest.get(..length)?), start..end))
}

/// One request's id on each side of the gateway.
#[derive(Clone, Debug)]
pub(crate) struct RequestIds {
    pub(crate) call_id: CompactString,
    /// The client's id, as it was spelled.
    pub(crate) client_id: CompactString,
    pub(crate) cause: Cause,
}
