//! Escaping and unescaping JSON strings.

use crate::scan::{LANES, copy_plain_run, plain_run};

/// The character and length of the escape that starts `bytes`; no character for a lone surrogate.
#[inline]
pub(super) fn escape_at(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let letter = match bytes.get(1)? {
        b'"' => '"',
        b'\\' => '\\',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => return unicode_escape_at(bytes),
    };
    Some((Some(letter), 2))
}

/// Like [`escape_at`], for a `\uXXXX` escape or a surrogate pair of them.
#[inline]
fn unicode_escape_at(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let first = code_unit(bytes)?;
    if let Some(letter) = char::from_u32(first.into()) {
        return Some((Some(letter), 6));
    }
    if let Some(second) = bytes.get(6..).and_then(code_unit)
        && let Some(Ok(letter)) = char::decode_utf16([first, second]).next()
    {
        return Some((Some(letter), 12));
    }
    Some((None, 6))
}

/// The value of the `\uXXXX` that starts `bytes`.
fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    let mut unit = 0;
    for digit in digits {
        unit = unit << 4 | char::from(*digit).to_digit(16)? as u16;
    }
    Some(unit)
}

/// Decodes the text between a string's quotes. `None` for a bad escape or a lone surrogate.
pub(crate) fn unescape(spelled: &str) -> Option<String> {
    unescape_with(spelled, None)
}

/// Like [`unescape`], where `for_surrogate` may stand in for a lone surrogate.
#[inline(never)]
pub(super) fn unescape_with(spelled: &str, for_surrogate: Option<char>) -> Option<String> {
    let mut text = Vec::with_capacity(spelled.len() + LANES);
    let mut rest = spelled.as_bytes();
    loop {
        rest = copy_plain_run(rest, &mut text);
        let (letter, length) = match rest.first() {
            None => return Some(utf8_or_empty(&text).to_owned()),
            Some(b'\\') => escape_at(rest)?,
            Some(other) => (Some(char::from(*other)), 1),
        };
        match letter.or(for_surrogate)? {
            ascii @ ..='\x7f' => text.push(ascii as u8),
            other => text.extend_from_slice(other.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        rest = rest.get(length..)?;
    }
}

/// Appends `text` as a JSON string.
pub fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    if plain_run(text.as_bytes()) == text.len() {
        out.push_str(text);
    } else {
        write_escaped(out, text);
    }
    out.push('"');
}

fn write_escaped(out: &mut String, text: &str) {
    let mut escaped = Vec::with_capacity(text.len() + text.len() / 4 + LANES);
    let mut rest = text.as_bytes();
    while let Some((byte, after)) = copy_plain_run(rest, &mut escaped).split_first() {
        match byte {
            b'"' | b'\\' => escaped.extend_from_slice(&[b'\\', *byte]),
            b'\n' => escaped.extend_from_slice(b"\\n"),
            control => escaped.extend_from_slice(format!("\\u{control:04x}").as_bytes()),
        }
        rest = after;
    }
    // The closing quote must not make a long text move.
    out.reserve(escaped.len() + 1);
    out.push_str(utf8_or_empty(&escaped));
}

/// The text in bytes that were cut from a text only at ASCII characters, and so are UTF-8.
fn utf8_or_empty(bytes: &[u8]) -> &str {
    simdutf8::basic::from_utf8(bytes).unwrap_or_default()
}

pub fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    write_quoted(&mut out, text);
    out
}

/// Decodes a server's message as the web's clients do: a byte order mark is dropped, and bytes that
/// are not UTF-8 become U+FFFD. Returns `None` if that changes nothing.
pub fn repair_encoding(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut text = bytes;
    while let Some(rest) = text.strip_prefix("\u{feff}".as_bytes()) {
        text = rest;
    }
    if text.len() == bytes.len() && simdutf8::basic::from_utf8(text).is_ok() {
        return None;
    }
    Some(String::from_utf8_lossy(text).into_owned().into_bytes())
}
