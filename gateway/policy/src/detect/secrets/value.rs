//! Tells a secret from a placeholder, a reference, a description or code.

use super::name::{self, Holds};
use crate::detect::text::{contains, ends_with, is_one_of, starts_with, words};

/// A longer value is judged by this many of its first bytes.
pub(super) const JUDGED_LENGTH: usize = 256;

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
    "must", "when", "password", "secret", "token", "key",
];

/// Whether `value`, which is known to be data and not code, is a secret of this kind.
pub(super) fn is_secret(value: &[u8], holds: Holds) -> bool {
    let value = value.get(..JUDGED_LENGTH).unwrap_or(value);
    let has_space = value.iter().any(u8::is_ascii_whitespace);
    let fits = match holds {
        Holds::Password => {
            value.len() >= 3 && !(has_space && is_prose(value)) && !names_secret(value)
        }
        Holds::Key | Holds::Authorization => {
            let has_digit = value.iter().any(u8::is_ascii_digit);
            !has_space
                && is_printable(value)
                && (value.len() >= 6 && has_digit && !is_constant(value) || looks_random(value))
        }
        Holds::MaybeKey => {
            value.len() >= 16
                && is_encoded(value)
                && looks_random(value)
                && !value.starts_with(b"0x")
        }
        Holds::Cookie => {
            value.contains(&b'=') && value.split(|byte| b"=; ".contains(byte)).any(looks_random)
        }
    };
    fits && !is_placeholder(value) && !is_location(value)
}

fn is_printable(value: &[u8]) -> bool {
    value.iter().all(u8::is_ascii_graphic)
}

fn is_encoded(value: &[u8]) -> bool {
    value
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.~%:|".contains(byte))
}

/// Whether this is the name of a constant or of an environment variable, such as `S3_KEY`.
fn is_constant(value: &[u8]) -> bool {
    value.contains(&b'_')
        && !looks_random(value)
        && value
            .iter()
            .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Whether this is the name of another secret, such as `DB_PASSWORD` or `settings.apiKey`.
pub(super) fn names_secret(value: &[u8]) -> bool {
    let is_identifier = value
        .iter()
        .all(|byte| byte.is_ascii_alphabetic() || b"_.".contains(byte));
    let is_compound = value.iter().any(|byte| b"_.".contains(byte))
        || value.first().is_some_and(u8::is_ascii_lowercase);
    is_identifier && is_compound && words(value).count() > 1 && name::classify(value).is_some()
}

pub(super) fn is_prose(value: &[u8]) -> bool {
    let mut parts = value.split(u8::is_ascii_whitespace);
    let is_capitalized = matches!(value, [b'A'..=b'Z', b'a'..=b'z', ..] | [0x80..=0xff, ..])
        && !value.iter().any(u8::is_ascii_digit);
    is_capitalized
        || value.first().is_some_and(u8::is_ascii_whitespace)
        || value.ends_with(b" ")
        || parts.any(|part| is_one_of(part, PROSE_WORDS))
}

/// Whether this is a URL or a file's path, which says where a secret is kept.
fn is_location(value: &[u8]) -> bool {
    let is_path = ["/", "./", "../", "~/", "C:\\", "arn:", "urn:"]
        .iter()
        .any(|start| starts_with(value, start));
    let is_file = [".pem", ".key", ".json", ".txt", ".p12", ".crt", ".yaml"]
        .iter()
        .any(|end| ends_with(value, end));
    is_path
        && (!looks_random(value) || !is_base64(value))
        && value.iter().all(|byte| !b"!#%^&*".contains(byte))
        || is_file
        || contains(value, "://")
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
        [b'$', name @ ..] => is_variable(name),
        _ => contains(value, "${") || contains(value, "{}"),
    };
    let is_elided = value.ends_with(b"...") || value.ends_with("…".as_bytes());
    let is_filler =
        |byte: &u8| !byte.is_ascii_alphanumeric() && byte.is_ascii() || matches!(byte, b'x' | b'X');
    is_reference
        || is_elided
        || value.iter().all(is_filler)
        || is_masked(value)
        || is_one_of(value, KEYWORDS)
        || !looks_random(value)
            && words(value)
                .any(|word| is_one_of(word, PLACEHOLDER_WORDS) || starts_with(word, "your"))
}

/// Whether `$name` is a variable. A password may start with `$` too, but has no such regular name.
fn is_variable(name: &[u8]) -> bool {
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

/// Whether this looks generated, and not like words or an identifier. In words, the kind of
/// character seldom changes, and the letters include vowels.
pub(super) fn looks_random(value: &[u8]) -> bool {
    let mut characters = 0;
    let mut changes = 0;
    let mut letters = 0;
    let mut vowels = 0;
    let mut previous = 0_u8;
    for &byte in value.iter().take(JUDGED_LENGTH) {
        if byte.is_ascii_alphanumeric() {
            characters += 1;
            letters += usize::from(byte.is_ascii_alphabetic());
            vowels += usize::from(b"aeiouy".contains(&byte.to_ascii_lowercase()));
            let changes_kind = previous.is_ascii_alphanumeric()
                && previous.is_ascii_digit() != byte.is_ascii_digit();
            changes += 2 * usize::from(changes_kind)
                + usize::from(previous.is_ascii_lowercase() && byte.is_ascii_uppercase());
        }
        previous = byte;
    }
    let is_hex = letters > 0
        && characters >= 16
        && value
            .iter()
            .all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let lacks_vowels = vowels * 10 < letters * 3;
    characters >= 12
        && (is_hex
            || changes * 3 >= characters
            || lacks_vowels && changes * 7 >= characters
            || letters >= 20 && vowels * 4 < letters)
}
