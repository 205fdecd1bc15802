//! Reads a string by byte offset. No offset is out of bounds: what lies outside reads as NUL.

use std::ops::Range;

use super::bytes::{BLOCK, mask_of};

#[derive(Clone, Copy)]
pub(super) struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self(text)
    }

    pub(super) fn len(self) -> usize {
        self.0.len()
    }

    pub(super) fn bytes(self) -> &'a [u8] {
        self.0.as_bytes()
    }

    pub(super) fn byte(self, at: usize) -> u8 {
        self.bytes().get(at).copied().unwrap_or(0)
    }

    /// The byte that is `distance` bytes before `at`.
    pub(super) fn back(self, at: usize, distance: usize) -> u8 {
        self.byte(at.wrapping_sub(distance))
    }

    pub(super) fn slice(self, range: Range<usize>) -> &'a [u8] {
        let end = range.end.min(self.len());
        self.bytes().get(range.start..end).unwrap_or_default()
    }

    pub(super) fn str(self, range: Range<usize>) -> &'a str {
        self.0.get(range).unwrap_or_default()
    }

    pub(super) fn from(self, at: usize) -> &'a [u8] {
        self.bytes().get(at..).unwrap_or_default()
    }

    pub(super) fn until(self, at: usize) -> &'a [u8] {
        self.slice(0..at)
    }

    /// The text cut short at `end`, or just before it if that is inside a character.
    pub(super) fn truncated(self, end: usize) -> Self {
        Self(self.str(0..self.0.floor_char_boundary(end)))
    }

    pub(super) fn has(self, at: usize, literal: &str) -> bool {
        self.from(at).starts_with(literal.as_bytes())
    }

    pub(super) fn has_any_case(self, at: usize, literal: &str) -> bool {
        starts_with(self.from(at), literal)
    }

    pub(super) fn char_at(self, at: usize) -> char {
        match self.byte(at) {
            ascii @ ..0x80 => char::from(ascii),
            _ => self.str(at..self.len()).chars().next().unwrap_or('\0'),
        }
    }

    pub(super) fn char_before(self, at: usize) -> char {
        self.str(0..at).chars().next_back().unwrap_or('\0')
    }

    /// The end of the run of bytes that pass `test` from `start` on.
    pub(super) fn run_end(self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        self.run_end_within(start, usize::MAX, test)
    }

    pub(super) fn run_end_within(
        self,
        start: usize,
        limit: usize,
        test: impl Fn(u8) -> bool,
    ) -> usize {
        start
            + self
                .from(start)
                .iter()
                .take(limit)
                .take_while(|&&byte| test(byte))
                .count()
    }

    /// The start of the run of at most `limit` bytes that pass `test` and end at `end`.
    pub(super) fn run_start(self, end: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize {
        end - self
            .until(end)
            .iter()
            .rev()
            .take(limit)
            .take_while(|&&byte| test(byte))
            .count()
    }

    /// The offset after a few spaces or tabs, which include non-breaking spaces.
    pub(super) fn skip_blanks(self, mut at: usize) -> usize {
        for _ in 0..80 {
            match self.byte(at) {
                b' ' | b'\t' => at += 1,
                0x80.. if is_space(self.char_at(at)) => at += self.char_at(at).len_utf8(),
                _ => break,
            }
        }
        at
    }

    pub(super) fn next_digit(self, from: usize) -> Option<usize> {
        let mut start = from;
        while let Some(block) = self.from(start).first_chunk() {
            let digits = mask_of(block, b'0'..=b'9');
            if digits != 0 {
                return Some(start + digits.trailing_zeros() as usize);
            }
            start += BLOCK;
        }
        let offset = self.from(start).iter().position(u8::is_ascii_digit)?;
        Some(start + offset)
    }

    /// Whether a line ends at `at`, also by a literal `\n` or `\r`.
    pub(super) fn ends_line(self, at: usize) -> bool {
        match self.byte(at) {
            0 | b'\n' | b'\r' => true,
            b'\\' => matches!(self.byte(at + 1), b'n' | b'r'),
            _ => false,
        }
    }

    pub(super) fn starts_line(self, at: usize) -> bool {
        matches!(self.back(at, 1), 0 | b'\n' | b'\r') || self.until(at).ends_with(b"\\n")
    }

    /// Whether a value may start at `at`: no ASCII letter or digit comes directly before it, other
    /// than the last one of an escape.
    pub(super) fn starts_word(self, at: usize) -> bool {
        !self.back(at, 1).is_ascii_alphanumeric() || self.follows_escape(at)
    }

    pub(super) fn ends_word(self, at: usize) -> bool {
        !self.byte(at).is_ascii_alphanumeric()
    }

    /// Whether `\n`, `\x22`, `\u0022`, `%22` or a terminal's colour code ends at `at`.
    pub(super) fn follows_escape(self, at: usize) -> bool {
        let last = self.back(at, 1);
        match last {
            b'n' | b'r' | b't' => self.back(at, 2) == b'\\',
            b'm' => {
                let parameters =
                    self.run_start(at - 1, 16, |byte| byte.is_ascii_digit() || byte == b';');
                let before = self.until(parameters);
                [&b"\x1b["[..], b"\\x1b[", b"\\u001b[", b"\\033["]
                    .iter()
                    .any(|code| before.ends_with(code))
            }
            _ => {
                last.is_ascii_hexdigit()
                    && (self.back(at, 3) == b'%' && matches!(self.back(at, 2), b'0' | b'2' | b'3')
                        || self.back(at, 4) == b'\\' && self.back(at, 3) == b'x'
                        || self.back(at, 6) == b'\\' && self.back(at, 5) == b'u')
            }
        }
    }

    /// Moves the start of a word, found by reading backwards, past the rest of an escape.
    pub(super) fn skip_escape(self, start: usize) -> usize {
        if !matches!(self.back(start, 1), b'\\' | b'%' | b'[' | b';') {
            return start;
        }
        (start + 1..=start + 5)
            .find(|&at| self.follows_escape(at))
            .unwrap_or(start)
    }
}

/// Whether `c` is a space between words, of any width.
pub(super) fn is_space(c: char) -> bool {
    matches!(
        c,
        ' ' | '\u{a0}' | '\u{2000}'
            ..='\u{200b}' | '\u{202f}' | '\u{205f}' | '\u{2060}' | '\u{3000}'
    )
}

pub(super) fn is_dash(c: char) -> bool {
    matches!(
        c,
        '-' | '\u{ad}' | '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' | '\u{ff0d}'
    )
}

/// Whether `c` is a letter, digit or accent of a script that puts spaces between words. Chinese,
/// Japanese, Korean and Thai text may touch an address without being part of it.
pub(super) fn is_spaced_letter(c: char) -> bool {
    match c {
        '\0'..='\x7f' => c.is_ascii_alphanumeric(),
        '\u{300}'..='\u{36f}' => true,
        '\u{80}'..='\u{dff}' | '\u{1e00}'..='\u{1fff}' => c.is_alphabetic(),
        _ => false,
    }
}

// The comparisons below ignore ASCII case.

pub(super) fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter()
        .any(|entry| word.eq_ignore_ascii_case(entry.as_bytes()))
}

pub(super) fn starts_with(bytes: &[u8], prefix: &str) -> bool {
    bytes
        .get(..prefix.len())
        .is_some_and(|head| head.eq_ignore_ascii_case(prefix.as_bytes()))
}

pub(super) fn strip_suffix<'a>(bytes: &'a [u8], suffix: &str) -> Option<&'a [u8]> {
    let (head, tail) = bytes.split_at_checked(bytes.len().checked_sub(suffix.len())?)?;
    tail.eq_ignore_ascii_case(suffix.as_bytes()).then_some(head)
}

pub(super) fn ends_with(bytes: &[u8], suffix: &str) -> bool {
    strip_suffix(bytes, suffix).is_some()
}

/// The words of a name or a phrase: `AWSSecret_key2` has `AWS`, `Secret` and `key`.
pub(super) fn words(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        rest = rest.get(rest.iter().position(u8::is_ascii_alphabetic)?..)?;
        let upper = rest
            .iter()
            .take_while(|byte| byte.is_ascii_uppercase())
            .count();
        let lower = rest
            .iter()
            .skip(upper)
            .take_while(|byte| byte.is_ascii_lowercase())
            .count();
        // In `APIKey`, the last capital starts a word. In `SSNs`, it does not.
        let length = if upper > 1 && lower > 1 {
            upper - 1
        } else {
            upper + lower
        };
        let (word, after) = rest.split_at_checked(length)?;
        rest = after;
        Some(word)
    })
}
