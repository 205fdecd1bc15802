//! Tells source code from data, in a value that has no quotes.

use crate::detect::bytes::{any_byte, contains};
use crate::detect::secrets::name;
use crate::detect::secrets::randomness::looks_random;
use crate::detect::text::{ends_with, words};

fn is_identifier_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

fn is_identifier(word: &[u8]) -> bool {
    word.iter().all(is_identifier_byte)
        && !word.first().is_some_and(u8::is_ascii_digit)
        && !looks_random(word)
}

/// Whether this is a call, an index, a member, a reference or a generic type.
pub(super) fn is_expression(value: &[u8]) -> bool {
    let (prefix, rest) = value.split_at(
        value
            .iter()
            .take_while(|byte| b"&*!-(:@[{\\".contains(byte))
            .count(),
    );
    let (head, tail) = rest.split_at(
        rest.iter()
            .take_while(|byte| is_identifier_byte(byte))
            .count(),
    );
    if prefix.contains(&b'[') && matches!(tail, [] | [b']']) {
        // This is the start of an array or of its type, as in `[u8; 32]`.
        return true;
    }
    if !is_identifier(head) {
        return false;
    }
    // A string among the arguments or the elements may hold any character.
    let has_string = match tail {
        [b'(' | b'[' | b'=', b'"' | b'\'', ..] => !head.is_empty(),
        [b':', b'"' | b'\'' | b'`', ..] | [b'"' | b'\'', ..] => !prefix.is_empty(),
        [b'.', ..] => contains(tail, "(\"") || contains(tail, "('"),
        _ => false,
    };
    // Minified code has no spaces, so the rest of its statement is in the value.
    let is_minified = match tail {
        [b'&', b'&', ..] | [b'|', b'|', ..] => matches!(head.len(), 1 | 2),
        [b',' | b';', ..] => head == b"null",
        _ => false,
    };
    if has_string || is_minified || head == b"this" && tail.starts_with(b".#") {
        return true;
    }
    let has = |sign: &u8| any_byte(value, |byte| byte == sign);
    let has_stray_bracket = [b"()", b"[]", b"{}"]
        .iter()
        .any(|[open, close]| has(close) && !has(open));
    let is_foreign_to_code = |byte: &u8| matches!(byte, b'@' | b'#' | b'%' | b'^' | b'~' | 0x80..);
    if has_stray_bracket || any_byte(value, is_foreign_to_code) {
        return false;
    }
    let is_path = || {
        rest.split(|byte| !is_identifier_byte(byte))
            .all(is_identifier)
    };
    match tail {
        [b'(' | b'[' | b'<', ..]
        | [b'!', b'(' | b'[', ..]
        | [b':', b':', ..]
        | [b'-', b'>', ..] => {
            matches!(value.last(), Some(b')' | b']' | b'(')) || !looks_random(value) || is_path()
        }
        [b'.', b'0'..=b'9'] if !prefix.is_empty() => true,
        [b'.', _, ..] | [b'?' | b'!', b'.', ..] => {
            tail.contains(&b'(') || tail.contains(&b'[') || is_path()
        }
        _ => !prefix.is_empty() && !any_byte(rest, u8::is_ascii_digit),
    }
}

/// Whether this is code that gives the key `name`, as `Ed25519PrivateKey` and `v4_header` are.
/// It is no test for a password, which may have such words and brackets in it.
pub(super) fn gives_key(value: &[u8], name: &[u8]) -> bool {
    value.contains(&b'(')
        || name.len() > 4 && value.ends_with(name)
        || ["_key", "_token", "_header", "_auth"]
            .iter()
            .any(|end| ends_with(value, end))
        || ["Private", "Public", "Token", "Secret"]
            .iter()
            .any(|word| has_word(value, word))
}

/// Splitting a value into words is slow, so the word's letters are looked for first.
fn has_word(value: &[u8], word: &str) -> bool {
    contains(value, word) && words(value).any(|found| found == word.as_bytes())
}

/// Whether this is a variable despite its digits, as `sha256_hash` and `password2` are in code.
pub(super) fn is_variable_with_digits(value: &[u8]) -> bool {
    let is_numbered_name = value.split_last().is_some_and(|(_, stem)| {
        !any_byte(stem, u8::is_ascii_digit) && name::classify(stem).is_some()
    });
    is_identifier(value) && (value.contains(&b'_') || is_numbered_name)
}

/// Whether this is a generic type, or a type that is named after its field, as in `ExportKey: ExportKeyFn`.
pub(super) fn is_type_of_field(value: &[u8], field: &[u8]) -> bool {
    let is_generic = value.ends_with(b">") && is_expression(value);
    let is_named_after_field = words(field)
        .last()
        .is_some_and(|last| words(value).any(|word| word == last));
    is_generic
        || value.iter().all(is_identifier_byte)
            && matches!(value, [b'A'..=b'Z', .., b'A'..=b'Z' | b'a'..=b'z'])
            && is_named_after_field
}

/// Whether this is spelled as a type is, in two or more capitalized words.
pub(super) fn is_type(value: &[u8]) -> bool {
    matches!(value, [b'A'..=b'Z', .., b'a'..=b'z'])
        && is_identifier(value)
        && words(value).count() > 1
}
