//! Whether the words around a number say what it is.

use super::text::{Text, is_one_of, strip_suffix, words};

/// How far back a label is looked for, in bytes.
const WINDOW: usize = 64;
/// How many words may stand between a label and its number, as in "call me back on".
const MAX_WORDS_BETWEEN: usize = 4;
const MAX_NAME_LENGTH: usize = 128;
/// Words that turn a label into that of another value, as in `card_id` and `call_count`.
const OTHER_VALUES: &[&str] = &[
    "id",
    "count",
    "time",
    "timestamp",
    "date",
    "duration",
    "size",
    "total",
    "amount",
    "price",
    "balance",
    "limit",
    "version",
    "order",
    "serial",
    "imei",
    "created",
    "updated",
    "ms",
    "bytes",
    "took",
    "returned",
];

fn is_listed(word: &[u8], labels: &[&str]) -> bool {
    is_one_of(word, labels)
        || strip_suffix(word, "s").is_some_and(|singular| is_one_of(singular, labels))
}

/// Whether a member's name or a column's heading is about one of `labels`.
pub(super) fn is_named(name: &str, labels: &[&str]) -> bool {
    name.len() <= MAX_NAME_LENGTH && ends_with_label(name.as_bytes(), labels) == Some(true)
}

/// Whether the last word of `name` that is a label or one of [`OTHER_VALUES`] is a label.
fn ends_with_label(name: &[u8], labels: &[&str]) -> Option<bool> {
    if is_listed(name, labels) {
        return Some(true);
    }
    let mut is_label = None;
    for word in words(name) {
        if is_listed(word, labels) {
            is_label = Some(true);
        } else if is_one_of(word, OTHER_VALUES) {
            is_label = Some(false);
        }
    }
    is_label
}

/// Whether one of `labels` comes shortly before `start`, in the same clause or field.
pub(super) fn precedes(text: Text<'_>, start: usize, labels: &[&str]) -> bool {
    let is_name = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_';
    let floor = start.saturating_sub(WINDOW);
    // Other numbers directly before this one are skipped, since a list shares its label.
    let mut end = text.run_start(start, WINDOW, |byte| !is_name(byte));
    // The last word of an earlier line is a label only with a colon after it.
    let gap = text.slice(end..start);
    if gap.contains(&b'\n') && !gap.contains(&b':') {
        return false;
    }
    for _ in 0..=MAX_WORDS_BETWEEN {
        let name = text.run_start(end, end.saturating_sub(floor), is_name);
        if name == end {
            return false;
        }
        if let Some(is_label) = ends_with_label(text.slice(text.skip_escape(name)..end), labels) {
            return is_label;
        }
        end = text.run_start(name, 4, |byte| {
            matches!(
                byte,
                b' ' | b'-' | b'.' | b'\'' | b'(' | b')' | b'\\' | 0x80..
            )
        });
    }
    false
}

/// Whether one of `labels` closes the field that ends at `end`, as in `555 0100 (mobile)`.
pub(super) fn follows(text: Text<'_>, end: usize, labels: &[&str]) -> bool {
    let start = text.run_end_within(end, 3, |byte| matches!(byte, b' ' | b'(' | b'-'));
    let end = text.run_end_within(start, 16, |byte| byte.is_ascii_alphabetic());
    let closes = text.ends_line(end) || matches!(text.byte(end), b')' | b',' | b';' | b'.');
    closes && is_one_of(text.slice(start..end), labels)
}
