//! Reading a server's `WWW-Authenticate` header (RFC 9110, section 11.6.1).

/// Returns the value of the first `name="value"` or `name=value`.
pub(super) fn challenge_parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut unread = challenge;
    loop {
        let (before, after) = unread.split_once('=')?;
        let found_name = before.trim_end().rsplit([' ', ',']).next()?;
        let (value, rest) = split_value(after.trim_start())?;
        if found_name.eq_ignore_ascii_case(name) {
            return (!value.is_empty()).then_some(value);
        }
        unread = rest;
    }
}

/// Splits off the value with which `text` begins. Escapes stay in it, since no URL or scope has any.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        return Some(text.split_once([',', ' ']).unwrap_or((text, "")));
    };
    let mut is_escaped = false;
    quoted.split_once(|letter| {
        let ends_value = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        ends_value
    })
}
