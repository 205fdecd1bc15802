//! Credentials in a request or an address: after an HTTP scheme, in a URL, or in `curl`'s `--user`.

use std::ops::Range;

use super::name::SecretKind;
use super::randomness::{JUDGED_LENGTH, looks_random};
use super::value;
use crate::detect::bytes::{ByteSet, any_byte, contains};
use crate::detect::text::{Text, is_one_of};

const SCHEMES: &[&str] = &[
    "bearer",
    "basic",
    "token",
    "apikey",
    "api-key",
    "key",
    "dpop",
    "bot",
    "ssws",
    "negotiate",
    "ntlm",
    "oauth",
];
const MAX_USERINFO_LENGTH: usize = 4096;
static CREDENTIAL_BYTES: ByteSet = ByteSet::alphanumeric_and(b"-._~+/=:|%");

/// Reads the credentials after the scheme at `start`. `kind` is what the name before the scheme
/// says. Without a name, `Bearer` may be a word of prose, so more is asked of what follows it.
pub(super) fn read_credentials(
    text: Text<'_>,
    start: usize,
    kind: Option<SecretKind>,
) -> Option<Range<usize>> {
    let scheme_end =
        text.run_end_within(start, 10, |byte| byte.is_ascii_alphabetic() || byte == b'-');
    let scheme = text.slice(start..scheme_end);
    let first = if text.has(scheme_end, "%20") {
        scheme_end + 3
    } else {
        text.skip_blanks(scheme_end)
    };
    if first == scheme_end || !is_one_of(scheme, SCHEMES) {
        return None;
    }
    let is_part = |byte| CREDENTIAL_BYTES.has(byte);
    let judged = text.slice(first..text.run_end_within(first, JUDGED_LENGTH, is_part));
    let has_digit = any_byte(judged, u8::is_ascii_digit);
    let is_parameter = judged.starts_with(b"realm=")
        || judged.ends_with(b"=")
            && matches!(text.byte(first + judged.len()), b'"' | b'\\')
            && judged
                .iter()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'='));
    let is_secret = if scheme.eq_ignore_ascii_case(b"basic") {
        (kind.is_some() || judged.len().is_multiple_of(4)) && is_user_and_password(judged)
    } else if kind == Some(SecretKind::Authorization) {
        value::is_secret(judged, SecretKind::Key)
    } else if kind.is_some() {
        has_digit && judged.len() >= 6 || looks_random(judged)
    } else {
        has_digit && judged.len() >= 16 || looks_random(judged)
    };
    if !is_secret || is_parameter || contains(judged, "://") || value::is_placeholder(judged) {
        return None;
    }
    let end = text.run_end(first, is_part);
    Some(
        first..text.run_start(end, end - first - 1, |byte| {
            matches!(byte, b'.' | b':' | b'|')
        }),
    )
}

/// Whether this is the Base64 of text with a colon in it (RFC 7617).
fn is_user_and_password(encoded: &[u8]) -> bool {
    let mut bits = 0_u32;
    let mut bit_count = 0;
    let mut has_colon = false;
    let mut high_bytes = 0;
    for &byte in encoded {
        let sextet = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            _ => break,
        };
        bits = bits << 6 | u32::from(sextet);
        bit_count += 6;
        if bit_count >= 8 {
            bit_count -= 8;
            match bits >> bit_count & 0xff {
                0x3a => has_colon = true,
                0x80.. => high_bytes += 1,
                0x0a | 0x20.. => {}
                _ => return encoded.len() >= 20 && looks_random(encoded),
            }
        }
    }
    has_colon && high_bytes * 4 < encoded.len() || encoded.len() >= 20 && looks_random(encoded)
}

/// Reads the password of the URL whose authority starts at `start`.
pub(super) fn read_url_password(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let is_part = |byte: u8| byte > b' ' && !b"\"<>`\\".contains(&byte);
    let colon = text.run_end_within(start, JUDGED_LENGTH, |byte| {
        is_part(byte) && !b":/?#[',".contains(&byte)
    });
    if text.byte(colon) != b':' {
        // Some services take a token in the place of the user's name.
        let sign = text.run_end_within(start, colon - start, |byte| byte != b'@');
        let user = text.slice(start..sign);
        return (text.byte(sign) == b'@' && user.len() >= 20 && looks_random(user))
            .then_some(start..sign);
    }
    let first = colon + 1;
    let port_end = text.run_end_within(first, 5, |byte| byte.is_ascii_digit());
    if port_end > first && b"/?,'".contains(&text.byte(port_end)) || text.byte(first) == b'/' {
        return None;
    }
    // People leave `/`, `#` and `@` unescaped, so the password goes on to the `@` before the host.
    let mut sign = None;
    for at in first..first + MAX_USERINFO_LENGTH {
        match text.byte(at) {
            b'@' => sign = Some(at),
            b'/' | b'?' | b',' | b'\'' if sign.is_some() => break,
            b':' if text.byte(at + 1) == b'/' => break,
            byte if !is_part(byte) => break,
            _ => {}
        }
    }
    let password = first..sign?;
    is_password(text.slice(password.clone())).then_some(password)
}

/// Reads the password in `user:password@tcp(host)`, which is how Go programs name a MySQL server.
pub(super) fn read_data_source_password(text: Text<'_>, sign: usize) -> Option<Range<usize>> {
    let start = text.run_start(sign, JUDGED_LENGTH, |byte| {
        byte.is_ascii_graphic() && !b":\"'`".contains(&byte)
    });
    (text.back(start, 1) == b':' && is_password(text.slice(start..sign))).then_some(start..sign)
}

/// Reads the password in `curl -u user:password`.
pub(super) fn read_user_option(text: Text<'_>, option: Range<usize>) -> Option<Range<usize>> {
    let is_part = |byte: u8| byte.is_ascii_graphic() && !b"\"'`\\".contains(&byte);
    let user = text.run_end_within(option.end, 2, |byte| b"\"'\\".contains(&byte));
    let colon = text.run_end_within(user, JUDGED_LENGTH, |byte| is_part(byte) && byte != b':');
    // Other programs take `user:group` here.
    if text.byte(colon) != b':'
        || !contains(
            text.slice(option.start.saturating_sub(JUDGED_LENGTH)..option.start),
            "curl",
        )
    {
        return None;
    }
    let password = colon + 1..text.run_end(colon + 1, is_part);
    is_password(text.slice(password.clone())).then_some(password)
}

fn is_password(password: &[u8]) -> bool {
    password.len() >= 3 && !value::is_placeholder(password) && !value::names_secret(password)
}
