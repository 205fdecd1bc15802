//! The search that the detectors of numbers share, and numbers written in groups.

use std::ops::Range;

use super::text::{Text, is_dash, is_space};
use super::{context, table};

/// What a detector makes of the digits at some place.
pub(super) enum Reading {
    Match(Range<usize>),
    /// A match only if a label, a member's name or a column's heading says what it is.
    IfLabelled(Range<usize>),
}

type Read = fn(Text<'_>, usize) -> Option<Reading>;

/// Calls `read` at the first digit of each number.
pub(super) fn find(
    text: Text<'_>,
    key: Option<&str>,
    labels: &[&str],
    read: Read,
    found: &mut Vec<Range<usize>>,
) {
    let mut lacked_label = false;
    scan(text, read, |reading| match reading {
        Reading::Match(range) => {
            found.push(range);
            true
        }
        Reading::IfLabelled(range) => {
            let labelled = key.is_some_and(|key| context::is_named(key, labels))
                || context::precedes(text, range.start, labels)
                || context::follows(text, range.end, labels);
            if labelled {
                found.push(range);
            }
            lacked_label |= !labelled;
            labelled
        }
    });
    if lacked_label {
        let select = |heading: &str| context::is_named(heading, labels).then_some(());
        table::visit_cells(text, select, |(), cell| {
            scan(Text::new(text.str(cell.clone())), read, |reading| {
                let (Reading::Match(range) | Reading::IfLabelled(range)) = reading;
                found.push(cell.start + range.start..cell.start + range.end);
                true
            });
        });
    }
}

fn scan(text: Text<'_>, read: Read, mut accept: impl FnMut(Reading) -> bool) {
    let mut at = 0;
    while let Some(digit) = text.next_digit(at) {
        let start = after_escape(text, digit);
        at = text.run_end(digit, |byte| byte.is_ascii_digit());
        if start < at
            && text.starts_word(start)
            && let Some(reading) = read(text, start)
        {
            let (Reading::Match(range) | Reading::IfLabelled(range)) = &reading;
            let end = range.end;
            if accept(reading) {
                at = at.max(end);
            }
        }
    }
}

/// Skips the digits that belong to an escape such as `\u0022` or `%20`.
fn after_escape(text: Text<'_>, digit: usize) -> usize {
    if text.starts_word(digit) && text.back(digit, 1) != b'%' {
        return digit;
    }
    (digit + 1..=digit + 4)
        .find(|&at| text.follows_escape(at))
        .unwrap_or(digit)
}

/// The separator at `at` as an ASCII space, dash or dot, and the offset after it.
pub(super) fn separator(text: Text<'_>, at: usize) -> Option<(u8, usize)> {
    match text.byte(at) {
        byte @ (b' ' | b'-' | b'.') => Some((byte, at + 1)),
        b'\\' if text.has(at, "\\xa0") => Some((b' ', at + 4)),
        b'\\' if text.has_any_case(at, "\\u00a0") => Some((b' ', at + 6)),
        b'&' if text.has(at, "&nbsp;") => Some((b' ', at + 6)),
        0x80.. => match text.char_at(at) {
            c if is_space(c) => Some((b' ', at + c.len_utf8())),
            c if is_dash(c) => Some((b'-', at + c.len_utf8())),
            _ => None,
        },
        _ => None,
    }
}

/// Whether a dash or a dot joins the digits at `start` to an earlier number.
pub(super) fn continues_number(text: Text<'_>, start: usize) -> bool {
    let c = text.char_before(start);
    (c == '.' || is_dash(c)) && text.back(start, c.len_utf8() + 1).is_ascii_digit()
}

/// Whether a number ends at `end`. A spreadsheet's `.0` does not continue it.
pub(super) fn ends_number(text: Text<'_>, end: usize) -> bool {
    match separator(text, end) {
        Some((b'.', next)) if text.byte(next) == b'0' => text.ends_word(next + 1),
        Some((b'-' | b'.', next)) => !text.byte(next).is_ascii_digit(),
        _ => text.ends_word(end),
    }
}

/// Digits that are read one group at a time.
pub(super) struct Groups {
    digits: [u8; Self::MAX_DIGITS],
    digit_count: usize,
    lengths: [u8; Self::MAX_GROUPS],
    group_count: usize,
    /// The offset after the last digit.
    pub(super) end: usize,
}

impl Groups {
    const MAX_DIGITS: usize = 19;
    const MAX_GROUPS: usize = 8;

    pub(super) fn starting_at(text: Text<'_>, start: usize) -> Option<Self> {
        let mut groups = Self {
            digits: [0; Self::MAX_DIGITS],
            digit_count: 0,
            lengths: [0; Self::MAX_GROUPS],
            group_count: 0,
            end: start,
        };
        groups.push(text, start)?;
        Some(groups)
    }

    /// Adds the group at `start`, if there is one and it fits.
    pub(super) fn push(&mut self, text: Text<'_>, start: usize) -> Option<()> {
        let end = text.run_end_within(start, Self::MAX_DIGITS + 1, |byte| byte.is_ascii_digit());
        let length = u8::try_from(end - start)
            .ok()
            .filter(|&length| length > 0)?;
        let slots = self
            .digits
            .get_mut(self.digit_count..self.digit_count + end - start)?;
        *self.lengths.get_mut(self.group_count)? = length;
        for (slot, byte) in slots.iter_mut().zip(text.from(start)) {
            *slot = byte - b'0';
        }
        self.digit_count += end - start;
        self.group_count += 1;
        self.end = end;
        Some(())
    }

    /// Adds the next group, and returns the separator before it.
    pub(super) fn push_next(&mut self, text: Text<'_>) -> Option<u8> {
        let (separator, start) = separator(text, self.end)?;
        self.push(text, start)?;
        Some(separator)
    }

    /// The digits' values, from 0 to 9.
    pub(super) fn digits(&self) -> &[u8] {
        self.digits.get(..self.digit_count).unwrap_or_default()
    }

    pub(super) fn lengths(&self) -> &[u8] {
        self.lengths.get(..self.group_count).unwrap_or_default()
    }

    /// The number that the digits in `range` spell.
    pub(super) fn value(&self, range: Range<usize>) -> u64 {
        let digits = self.digits().get(range).unwrap_or_default();
        digits
            .iter()
            .fold(0, |value, &digit| value * 10 + u64::from(digit))
    }
}
