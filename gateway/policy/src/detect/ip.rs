//! IPv4 and IPv6 addresses.

use std::net::Ipv6Addr;
use std::ops::Range;

use super::text::{Text, ends_with};

const MAX_V6_LENGTH: usize = 45;

pub(super) fn find(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    let mut at = 0;
    while let Some(offset) = memchr::memchr2(b'.', b':', text.from(at)) {
        let mark = at + offset;
        let address = if text.byte(mark) == b'.' {
            read_v4(text, mark)
        } else {
            read_v6(text, mark)
        };
        at = mark + 1;
        if let Some(address) = address {
            at = at.max(address.end);
            found.push(address);
        }
    }
}

/// Reads the address whose first dot is at `dot`.
pub(super) fn read_v4(text: Text<'_>, dot: usize) -> Option<Range<usize>> {
    let start = text.run_start(dot, 3, |byte| byte.is_ascii_digit());
    let mut end = octet_end(text, start)?;
    for _ in 0..3 {
        if text.byte(end) != b'.' {
            return None;
        }
        end = octet_end(text, end + 1)?;
    }
    let is_longer = text.back(start, 1) == b'.' && text.back(start, 2).is_ascii_digit()
        || text.byte(end) == b'.'
            && text.byte(end + 1).is_ascii_digit()
            && !has_dotted_port(text, end);
    let label = text.until(text.run_start(start, 4, |byte| b" :=-\"'".contains(&byte)));
    let is_version = ends_with(label, "version")
        || ends_with(label, "section")
        || text.until(start).ends_with(b"==");
    (text.starts_word(start) && text.ends_word(end) && !is_longer && !is_version)
        .then_some(start..end)
}

/// Whether a port follows as `tcpdump` and BSD's `netstat` write it: `192.0.2.1.443`.
fn has_dotted_port(text: Text<'_>, end: usize) -> bool {
    let last = text.run_end_within(end + 1, 5, |byte| byte.is_ascii_digit());
    last - end > 2 && matches!(text.byte(last), b' ' | b':')
}

fn octet_end(text: Text<'_>, start: usize) -> Option<usize> {
    let end = text.run_end_within(start, 3, |byte| byte.is_ascii_digit());
    text.str(start..end).parse::<u8>().ok().map(|_| end)
}

/// Reads the address whose first colon is at `colon`.
fn read_v6(text: Text<'_>, colon: usize) -> Option<Range<usize>> {
    let second = text.run_end_within(colon + 1, 4, |byte| byte.is_ascii_hexdigit());
    if text.byte(second) != b':' {
        return None;
    }
    let start = text.run_start(colon, 4, |byte| byte.is_ascii_hexdigit());
    if !text.starts_word(start) || text.back(start, 1) == b'_' {
        return None;
    }
    let mut end = text.run_end_within(start, MAX_V6_LENGTH + 1, |byte| {
        byte.is_ascii_hexdigit() || byte == b':'
    });
    if end - start > MAX_V6_LENGTH {
        return None;
    }
    if text.byte(end) == b'.'
        && let Some(embedded) = read_v4(text, end)
    {
        end = embedded.end;
    } else if text.back(end, 1) == b':' && text.back(end, 2) != b':' {
        end -= 1;
    }
    let written = text.str(start..end);
    // Paths in Rust and C++, slices in Python and fingerprints are made of the same characters.
    let groups = || written.split(':').filter(|group| !group.is_empty());
    let is_slice = text.back(start, 1) == b'[' && !text.starts_word(start - 1);
    let has_prefix = colon - start == 4 && matches!(text.byte(start), b'2' | b'3' | b'f' | b'F');
    let is_plausible = written.bytes().any(|byte| byte.is_ascii_digit())
        && (has_prefix
            || written == "::1" && !is_slice
            || groups().count() >= 3
            || written.contains('.'))
        && (written.contains("::") || groups().any(|group| group.len() != 2));
    (is_plausible && text.ends_word(end) && written.parse::<Ipv6Addr>().is_ok())
        .then_some(start..end)
}
