//! Escaping and unescaping JSON strings.

use crate::scan::plain_run;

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
pub(super) fn unescape_with(mut rest: &str, for_surrogate: Option<char>) -> Option<String> {
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        let (plain, escape) = rest.split_at_checked(at)?;
        let (letter, length) = escape_at(escape.as_bytes())?;
        text.push_str(plain);
        text.push(letter.or(for_surrogate)?);
        rest = escape.get(length..)?;
    }
    text.push_str(rest);
    Some(text)
}

/// Appends `text` as a JSON string.
pub fn write_quoted(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some((plain, rest)) = text.split_at_checked(plain_run(text.as_bytes())) {
        out.push_str(plain);
        let mut letters = rest.chars();
        match letters.next() {
            None => break,
            Some(letter @ ('"' | '\\')) => out.extend(['\\', letter]),
            Some('\n') => out.push_str("\\n"),
            Some(control) => out.push_str(&format!("\\u{:04x}", u32::from(control))),
        }
        text = letters.as_str();
    }
    out.push('"');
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
