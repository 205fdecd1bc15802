//! Writing markers in place of matches: in a text, or in the JSON string that spells it.

use std::ops::Range;

use mcp_pep_wire::json::quoted;
use memchr::memchr;

/// Room for a marker that is longer than what it replaces.
const MARKER_BYTES: usize = 32;

/// A part of a text, and the name of what matched it.
pub(super) struct Replacement<'a> {
    pub(super) range: Range<usize>,
    pub(super) name: &'a str,
}

/// Returns `text` with a marker in each range. The ranges are in order, and do not overlap.
pub(super) fn replace_in_text(text: &str, replacements: &[Replacement<'_>]) -> String {
    replace(text, replacements, |offset| offset, String::push_str)
}

/// Like [`replace_in_text`], but edits `json`, the JSON string that decodes to `text`. Encoding all
/// of the text again would take about a tenth of the time of redacting a long answer.
pub(super) fn replace_in_json(json: &str, text: &str, replacements: &[Replacement<'_>]) -> String {
    let mut cursor = JsonCursor {
        json: json.as_bytes(),
        text,
        json_offset: "\"".len(),
        text_offset: 0,
    };
    replace(
        json,
        replacements,
        |offset| cursor.advance_to(offset),
        push_escaped,
    )
}

/// `locate` turns each bound of a range, in order, into an offset in `source`.
fn replace(
    source: &str,
    replacements: &[Replacement<'_>],
    mut locate: impl FnMut(usize) -> usize,
    push_name: fn(&mut String, &str),
) -> String {
    let mut redacted = String::with_capacity(source.len() + MARKER_BYTES);
    let mut copied = 0;
    for Replacement { range, name } in replacements {
        let untouched = source.get(copied..locate(range.start));
        redacted.push_str(untouched.unwrap_or_default());
        redacted.push_str("[REDACTED:");
        push_name(&mut redacted, name);
        redacted.push(']');
        copied = locate(range.end);
    }
    redacted.push_str(source.get(copied..).unwrap_or_default());
    redacted
}

/// Appends `name` as it stands inside a JSON string.
fn push_escaped(out: &mut String, name: &str) {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return out.push_str(name);
    }
    let json = quoted(name);
    out.push_str(json.get(1..json.len() - 1).unwrap_or_default());
}

/// One place in a text, and the same place in the JSON string that spells it.
struct JsonCursor<'a> {
    json: &'a [u8],
    text: &'a str,
    json_offset: usize,
    text_offset: usize,
}

impl JsonCursor<'_> {
    /// Moves forward to `target` in the text, and returns the offset in the JSON.
    fn advance_to(&mut self, target: usize) -> usize {
        while self.text_offset < target {
            let distance = target - self.text_offset;
            let ahead = self.json.get(self.json_offset..self.json_offset + distance);
            let escape = ahead.and_then(|ahead| memchr(b'\\', ahead));
            let plain_bytes = escape.unwrap_or(distance);
            self.json_offset += plain_bytes;
            self.text_offset += plain_bytes;
            if escape.is_some() {
                self.skip_escape();
            }
        }
        self.json_offset
    }

    fn skip_escape(&mut self) {
        if self.json.get(self.json_offset + 1) == Some(&b'u') {
            let rest = self.text.get(self.text_offset..).unwrap_or_default();
            let letter = rest.chars().next().unwrap_or_default();
            self.json_offset += r"\u0000".len() * letter.len_utf16();
            self.text_offset += letter.len_utf8();
        } else {
            self.json_offset += r"\n".len();
            self.text_offset += 1;
        }
    }
}
