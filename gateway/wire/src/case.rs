//! Letter case, as the loosest server would see it.

use std::borrow::Cow;

/// Joins everything that Go, Java or .NET match without case: `K` (Kelvin), `ſ`, `ı` and `İ` too.
fn folded(text: &str) -> impl Iterator<Item = char> {
    text.chars()
        .map(|letter| if letter == 'İ' { 'i' } else { letter })
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}

pub fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        Cow::Owned(folded(text).collect())
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Cow::Owned(text.to_ascii_lowercase())
    } else {
        Cow::Borrowed(text)
    }
}

pub fn eq_ignore_case(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        folded(left).eq(folded(right))
    }
}

/// Whether a server might bind `key` to the protocol field `field` (ASCII). Besides case, pydantic
/// takes `task_id` for `taskId`.
#[inline]
pub fn resembles(key: &str, field: &str) -> bool {
    // Every key meets every field, and most end in another letter.
    match (key.as_bytes().last(), field.as_bytes().last()) {
        (Some(last @ b'a'..=b'z'), Some(other @ b'a'..=b'z')) if last != other => false,
        _ => has_letters_of(key, field),
    }
}

fn has_letters_of(key: &str, field: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes()
            .filter(|byte| !matches!(byte, b'_' | b'-'))
            .map(|byte| byte.to_ascii_lowercase())
    }
    if key.is_ascii() {
        letters(key).eq(letters(field))
    } else {
        letters(&fold(key)).eq(letters(field))
    }
}
