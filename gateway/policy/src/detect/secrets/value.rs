//! Tells a secret from a placeholder, a reference, a description or code.

use super::name::{self, SecretKind};
use super::randomness::{JUDGED_LENGTH, is_unusual, looks_random, looks_scrambled};
use crate::detect::bytes::{all_bytes, any_byte, contains};
use crate::detect::text::{ends_with, is_one_of, starts_with, words};

/// Values that stand for no value, for a setting or for a type.
const KEYWORDS: &[&str] = &[
    "null",
    "none",
    "nil",
    "undefined",
    "true",
    "false",
    "yes",
    "off",
    "n/a",
    "empty",
    "unset",
    "required",
    "optional",
    "default",
    "hidden",
    "masked",
    "enabled",
    "disabled",
    "invalid",
    "incorrect",
    "missing",
    "unknown",
    "string",
    "str",
    "text",
    "bytes",
    "bool",
    "boolean",
    "int",
    "integer",
    "number",
    "any",
    "object",
    "varchar",
    "u32",
    "u64",
    "i32",
    "i64",
    "utf-8",
    "utf8",
    "base64",
    "sha256",
    "aws4-hmac-sha256",
    "uint8array",
    "password",
    "passwd",
    "pass",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "key",
    "value",
    "todo",
    "tbd",
    "foo",
    "bar",
    "baz",
    "xxx",
    "test",
    "username",
    "user",
    "buffer",
    "field",
    "callable",
    "binary",
    "sensitive",
    "current-password",
    "new-password",
];
const PLACEHOLDER_WORDS: &[&str] = &[
    "your",
    "here",
    "example",
    "placeholder",
    "redacted",
    "changeme",
    "change",
    "replace",
    "insert",
    "dummy",
    "fake",
    "sample",
];
/// Words that show a value with spaces to be a sentence and not a passphrase.
const PROSE_WORDS: &[&str] = &[
    "a", "an", "the", "to", "of", "for", "is", "are", "be", "or", "and", "not", "if", "in", "with",
    "must", "when", "password",
];

/// Whether `value`, which is known to be data and not code, is a secret of this kind.
pub(super) fn is_secret(value: &[u8], kind: SecretKind) -> bool {
    let value = value.get(..JUDGED_LENGTH).unwrap_or(value);
    let fits = match kind {
        SecretKind::Password => {
            let start = value.get(..3 * char::MAX.len_utf8()).unwrap_or(value);
            let characters = start
                .utf8_chunks()
                .flat_map(|chunk| chunk.valid().chars())
                .take(3)
                .count();
            let is_sentence = any_byte(value, u8::is_ascii_whitespace) && is_prose(value);
            // `DB_PASSWORD` names a variable, but `my_password` is a weak password.
            characters == 3
                && !is_sentence
                && !(is_constant(value) && name::classify(value).is_some())
        }
        SecretKind::Key => {
            let is_long_enough =
                value.len() >= 12 || value.len() >= 6 && any_byte(value, u8::is_ascii_digit);
            is_printable(value)
                && (is_long_enough && !is_constant(value) && !names_secret(value)
                    || looks_random(value))
        }
        SecretKind::Token | SecretKind::Authorization => {
            // On a blockchain, `token` is a contract's address.
            let is_address = value.starts_with(b"0x") && value.len() == 42;
            value.len() >= 8 && is_printable(value) && is_unusual(value) && !is_address
        }
        SecretKind::MaybeKey => {
            value.len() >= 16 && is_encoded(value) && looks_random(value) && !is_uuid(value)
        }
        SecretKind::Cookie => {
            value.contains(&b'=') && value.split(|byte| b"=; ".contains(byte)).any(looks_random)
        }
    };
    fits && !is_location(value)
        && !is_version(value)
        && !is_date(value)
        && !is_pattern(value)
        && !is_placeholder(value)
}

fn is_uuid(value: &[u8]) -> bool {
    value
        .split(|&byte| byte == b'-')
        .map(<[u8]>::len)
        .eq([8, 4, 4, 4, 12])
}

fn is_version(value: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b".^~>=v".contains(byte);
    value.iter().all(is_part) && value.split(|&byte| byte == b'.').count() == 3
}

/// Whether this starts as `2026-07-28` does.
fn is_date(value: &[u8]) -> bool {
    let Some((year, rest)) = value.split_first_chunk::<4>() else {
        return false;
    };
    matches!(year, [b'1' | b'2', b'0' | b'9', _, _])
        && matches!(rest, [b'-', b'0' | b'1', _, b'-', b'0'..=b'3', _, ..])
}

/// Whether this is a regular expression, which describes secrets and is none.
fn is_pattern(value: &[u8]) -> bool {
    value.starts_with(b"\\w") && value.ends_with(b"}")
        || value.contains(&b'[')
            && ["[a-z", "0-9]", "[0-9", "[^\\", "[\\w"]
                .iter()
                .any(|part| contains(value, part))
}

fn is_printable(value: &[u8]) -> bool {
    all_bytes(value, u8::is_ascii_graphic)
}

fn is_encoded(value: &[u8]) -> bool {
    value
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.~%:|".contains(byte))
}

/// Whether this is the name of a constant or of an environment variable, such as `S3_KEY`.
fn is_constant(value: &[u8]) -> bool {
    let is_part = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    value.iter().all(is_part) && value.contains(&b'_') && !looks_random(value)
}

/// Whether this is the name of another secret, such as `DB_PASSWORD` or `settings.apiKey`.
pub(super) fn names_secret(value: &[u8]) -> bool {
    let is_joiner = |byte: &u8| matches!(byte, b'_' | b'.');
    let is_identifier = all_bytes(value, |byte| byte.is_ascii_alphabetic() || is_joiner(byte));
    let is_compound =
        any_byte(value, is_joiner) || value.first().is_some_and(u8::is_ascii_lowercase);
    is_identifier && is_compound && name::classify(value).is_some() && words(value).count() > 1
}

pub(super) fn is_prose(value: &[u8]) -> bool {
    let mut parts = value.split(u8::is_ascii_whitespace);
    let is_capitalized = matches!(value, [b'A'..=b'Z', b'a'..=b'z', ..] | [0x80..=0xff, ..])
        && !any_byte(value, u8::is_ascii_digit);
    is_capitalized
        || value.first().is_some_and(u8::is_ascii_whitespace)
        || value.ends_with(b" ")
        || parts.any(|part| is_one_of(part, PROSE_WORDS))
}

/// Whether this is a URL or a file's path, which says where a secret is kept.
fn is_location(value: &[u8]) -> bool {
    let is_path = ["/", "./", "../", "~/", "arn:", "urn:"]
        .iter()
        .any(|start| starts_with(value, start))
        || matches!(value, [b'C'..=b'F', b':', b'\\', ..]);
    let is_generated = || {
        any_byte(value, |byte| {
            matches!(byte, b'!' | b'#' | b'%' | b'^' | b'&' | b'*')
        }) || looks_scrambled(value)
            || is_base64(value) && looks_random(value)
    };
    let is_file = [
        ".pem", ".key", ".json", ".txt", ".p12", ".crt", ".yaml", ".csv", ".pdf", ".png", ".jpg",
        ".gz", ".html",
    ]
    .iter()
    .any(|end| ends_with(value, end));
    is_file || contains(value, "://") || is_path && !is_generated()
}

fn is_base64(value: &[u8]) -> bool {
    value
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
}

pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let is_reference = match value {
        [b'$', b'{' | b'(', ..]
        | [b'{', b'{', ..]
        | [b'#' | b'%', b'{', ..]
        | [b'%', b'(', ..]
        | [b'<', b'%', ..] => true,
        [b'<', .., b'>']
        | [b'{', .., b'}']
        | [b'[', .., b']']
        | [b'(', .., b')']
        | [b'%', .., b'%']
        | [b'_', b'_', .., b'_', b'_'] => true,
        [b'$', name @ ..] => is_variable(name) && !looks_scrambled(value),
        _ => (contains(value, "${") || contains(value, "{}")) && !looks_scrambled(value),
    };
    let is_elided = value.ends_with(b"...") || value.ends_with("…".as_bytes());
    let is_format = value.starts_with(b"%s") && value.ends_with(b"%s");
    let is_filler =
        |byte: &u8| !byte.is_ascii_alphanumeric() && byte.is_ascii() || matches!(byte, b'x' | b'X');
    is_reference
        || is_elided
        || is_format
        || value.iter().all(is_filler)
        || is_masked(value)
        // A schema marks an optional type as in `string?`.
        || is_one_of(value.strip_suffix(b"?").unwrap_or(value), KEYWORDS)
        || !any_byte(value, u8::is_ascii_digit)
            && !looks_random(value)
            && words(value)
                .any(|word| is_one_of(word, PLACEHOLDER_WORDS) || starts_with(word, "your"))
}

/// Whether `$name` is a variable. A password may start with `$` too, but has no such regular name.
fn is_variable(name: &[u8]) -> bool {
    // The mark that ends a command or a list's item is not a part of the name.
    let name = match name {
        [name @ .., b';' | b','] => name,
        _ => name,
    };
    let is_name = name
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.:->".contains(byte));
    let has_digit = name.iter().any(u8::is_ascii_digit);
    is_name && (!has_digit || !name.iter().any(u8::is_ascii_lowercase))
}

/// Whether a part of the value was blanked out, as manuals and dashboards do.
pub(super) fn is_masked(value: &[u8]) -> bool {
    contains(value, "xxxxxx") || contains(value, "****") || contains(value, "••")
}
