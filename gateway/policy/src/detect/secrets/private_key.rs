//! Private keys in PEM, OpenSSH, PGP and PuTTY form.
//!
//! A key's lines may have anything between them: literal `\n`, the quotes of source code, a diff's
//! marks or line numbers. So the body is read as long runs of Base64 with short gaps.

use std::ops::Range;

use super::randomness::looks_random;
use crate::detect::text::Text;

/// The shortest run that is taken for a line of the body.
const MIN_LINE: usize = 20;
/// The longest gap before the first line, which leaves room for headers such as `DEK-Info`.
const MAX_FIRST_GAP: usize = 200;
const MAX_GAP: usize = 120;

/// Whether other words may come before the first line of the body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Headers {
    Allowed,
    None,
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

fn is_label(byte: u8) -> bool {
    byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' '
}

fn is_body_line(run: &[u8]) -> bool {
    run.len() >= MIN_LINE
        && (looks_random(run)
            || run.starts_with(b"MI")
            || run.windows(4).any(|part| part == b"AAAA"))
}

/// The offset after the rest of a marker's label and its dashes.
fn marker_end(text: Text<'_>, label: usize) -> usize {
    let end = text.run_end_within(label, 40, is_label);
    let dashes = text.run_end_within(end, 5, |byte| byte == b'-');
    if dashes > end { dashes } else { label }
}

/// Reads the key that has the words `PRIVATE KEY` at `words`, in its first or its last line.
pub(super) fn read_pem(text: Text<'_>, words: Range<usize>) -> Option<Range<usize>> {
    let label = text.run_start(words.start, 32, is_label);
    let start = text.run_start(label, 5, |byte| byte == b'-');
    let end = marker_end(text, words.end);
    let name = text.slice(label..words.start).trim_ascii_start();
    if name.starts_with(b"BEGIN ") {
        Some(start..body_end(text, end, Headers::Allowed)?)
    } else if name.starts_with(b"END ") {
        Some(body_start(text, start)?..end)
    } else {
        None
    }
}

pub(super) fn read_putty(text: Text<'_>, header: Range<usize>) -> Option<Range<usize>> {
    let count = text.skip_blanks(header.end);
    let count_end = text.run_end_within(count, 3, |byte| byte.is_ascii_digit());
    if count_end == count {
        return None;
    }
    let end = body_end(text, count_end, Headers::None)?;
    let start = text.skip_escape(text.run_end(count_end, |byte| !is_base64(byte)));
    (start < end).then_some(start..end)
}

/// The end of the closing marker, or of the last line of a key that was cut short.
fn body_end(text: Text<'_>, start: usize, headers: Headers) -> Option<usize> {
    let mut end = None;
    let mut reach = start + MAX_FIRST_GAP;
    let mut follows_line = true;
    let mut at = start;
    while at < reach.min(text.len()) {
        if !is_base64(text.byte(at)) {
            at += if text.byte(at) == b'\\' && b"nrt".contains(&text.byte(at + 1)) {
                2
            } else {
                1
            };
            continue;
        }
        let run = at..text.run_end(at, is_base64);
        let is_marker = text.back(at, 1) == b'-' || text.back(at, 2) == b'-';
        match text.slice(run.clone()) {
            b"END" if is_marker => return end.map(|_| marker_end(text, run.end)),
            b"BEGIN" => break,
            line if is_body_line(line) => {
                end = Some(run.end);
                reach = run.end + MAX_GAP;
                follows_line = true;
            }
            // A line's number or a diff's mark.
            line if line.len() < 6
                && line
                    .iter()
                    .all(|byte| byte.is_ascii_digit() || *byte == b'+') => {}
            line => {
                // The last line is shorter, and so is one that was cut.
                let is_cut = text.ends_line(run.end)
                    || b".\"'".contains(&text.byte(run.end))
                    || text.has(run.end, "…");
                let is_data = end.is_some()
                    || line.len() >= 8 && text.starts_line(at)
                    || line.starts_with(b"MI");
                if follows_line
                    && is_data
                    && (is_cut || line.starts_with(b"MI") || line.ends_with(b"="))
                {
                    end = Some(run.end);
                }
                if end.is_none() && headers == Headers::None {
                    break;
                }
                follows_line = false;
            }
        }
        at = run.end;
    }
    end
}

/// The start of the lines before a closing marker, in a key that has lost its beginning.
fn body_start(text: Text<'_>, marker: usize) -> Option<usize> {
    let mut start = None;
    let mut at = marker;
    // Only the line next to the marker may be short.
    for index in 0.. {
        let end = text.run_start(at, 16, |byte| byte.is_ascii_whitespace() || byte == b'\\');
        let end = if text.until(end).ends_with(b"\\n") {
            end - 2
        } else {
            end
        };
        let run = text.run_start(end, usize::MAX, is_base64);
        at = text.skip_escape(run).min(end);
        if is_body_line(text.slice(at..end)) {
            start = Some(at);
        } else if index > 0 {
            return if start.is_some() && at == 0 && end > 0 {
                Some(0)
            } else {
                start
            };
        }
    }
    start
}
