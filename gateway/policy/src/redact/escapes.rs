//! Decoding the escapes that a reader of plain text sees through: those of string literals, of URLs
//! and of HTML.

use std::ops::Range;

use memchr::{memchr, memchr3_iter, memrchr};

/// The longest escape, which is `&#x10FFFF;`.
const MAX_ESCAPE_BYTES: usize = 10;

/// One line with its escapes decoded.
pub(super) struct Decoded {
    pub(super) text: String,
    pub(super) source_end: usize,
    /// For the start of the line and the end of each escape: its offset in `text`, and in the source.
    offsets: Vec<(usize, usize)>,
}

impl Decoded {
    /// The first line after `from` that has an escape.
    pub(super) fn next_line(source: &str, from: usize) -> Option<Self> {
        let rest = source.get(from..)?;
        let (first, ..) = escapes(rest).next()?;
        let (before, after) = rest.as_bytes().split_at_checked(first)?;
        let start = from + memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let end = from + first + memchr(b'\n', after).unwrap_or(after.len());
        let line = source.get(start..end)?;

        let mut text = String::with_capacity(line.len());
        let mut offsets = vec![(0, start)];
        let mut copied = 0;
        for (at, letter, length) in escapes(line) {
            // The second backslash of a pair starts no escape.
            let Some(plain) = line.get(copied..at) else {
                continue;
            };
            text.push_str(plain);
            text.push(letter);
            copied = at + length;
            offsets.push((text.len(), start + copied));
        }
        text.push_str(line.get(copied..)?);
        Some(Self {
            text,
            source_end: end,
            offsets,
        })
    }

    pub(super) fn source_range(&self, range: Range<usize>) -> Range<usize> {
        self.source_offset(range.start)..self.source_offset(range.end)
    }

    fn source_offset(&self, offset: usize) -> usize {
        let passed = self
            .offsets
            .partition_point(|(decoded, _)| *decoded <= offset);
        let last = self.offsets.get(passed.saturating_sub(1));
        last.map_or(self.source_end, |(decoded, source)| {
            source + (offset - decoded)
        })
    }
}

/// The offset, character and length of each escape.
fn escapes(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    memchr3_iter(b'\\', b'%', b'&', text.as_bytes()).filter_map(|at| {
        let (letter, length) = escape_at(text.get(at..)?)?;
        Some((at, letter, length))
    })
}

fn escape_at(text: &str) -> Option<(char, usize)> {
    let hex = |digits: Range<usize>| {
        let letter = character(text.get(digits.clone())?, 16)?;
        Some((letter, digits.end))
    };
    match text.as_bytes() {
        [b'\\', b'u', ..] => hex(2..6),
        [b'\\', b'x', ..] => hex(2..4),
        [b'\\', b'n', ..] => Some(('\n', 2)),
        [b'\\', b'r', ..] => Some(('\r', 2)),
        [b'\\', b't', ..] => Some(('\t', 2)),
        // The backslash may start an escape whose next character is itself still encoded.
        [b'\\', b'%' | b'&', ..] => None,
        // JSON, source code and Markdown all put a backslash before punctuation.
        [b'\\', sign, ..] if sign.is_ascii_punctuation() => Some((char::from(*sign), 2)),
        [b'%', ..] => hex(1..3).filter(|(letter, _)| letter.is_ascii()),
        [b'&', ..] => character_reference(text),
        _ => None,
    }
}

fn character_reference(text: &str) -> Option<(char, usize)> {
    let mut window = text.bytes().take(MAX_ESCAPE_BYTES);
    let end = window.position(|byte| byte == b';')?;
    let letter = match text.get(1..end)? {
        "amp" => '&',
        "quot" => '"',
        "apos" => '\'',
        "nbsp" => ' ',
        name => {
            let number = name.strip_prefix('#')?;
            match number.strip_prefix(['x', 'X']) {
                Some(digits) => character(digits, 16)?,
                None => character(number, 10)?,
            }
        }
    };
    Some((letter, end + 1))
}

fn character(digits: &str, radix: u32) -> Option<char> {
    // `from_str_radix` would also take a sign.
    if digits.starts_with('+') {
        return None;
    }
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
