//! What stands between a name and its value.

use std::ops::Range;

use crate::detect::text::{Text, is_one_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    /// `NAME=value`, with no spaces
    Equals,
    /// `name = value`, `name := value` or `name => value`
    SpacedEquals,
    Colon,
    /// `<name>value</name>`
    Element,
    /// `name == "value"` or `name "value"`, where a value without quotes is a variable
    BeforeLiteral,
    /// `--name value`, `name is value`, `("name", "value")` or `| name | value |`, where a plain
    /// word is seldom a secret
    Adjacent,
}

/// Reads what follows a name, and returns where the value starts.
pub(super) fn read(text: Text<'_>, name: &Range<usize>) -> Option<(Operator, usize)> {
    let (operator, start) = read_symbol(text, name)?;
    let later = match operator {
        Operator::Colon => after_type(text, start).or_else(|| on_next_line(text, start)),
        _ => None,
    };
    later.or(Some((operator, start)))
}

fn read_symbol(text: Text<'_>, name: &Range<usize>) -> Option<(Operator, usize)> {
    let closed = text.run_end_within(name.end, 6, |byte| {
        matches!(byte, b'"' | b'\'' | b'\\' | b']' | b'`' | b'*')
    });
    let at = text.skip_blanks(closed);
    let is_quoted = closed > name.end;
    if let Some(start) = after_value_label(text, at) {
        return Some((Operator::Colon, start));
    }
    let (operator, length) = match text.from(at) {
        [b':', b':', ..] | [b':', b'/', b'/', ..] => return None,
        // This is a part of a resource's name, as in `arn:...:secret:orders` or `AWS::IAM::AccessKey`.
        [b':', ..] if text.until(name.start).ends_with(b"::") => return None,
        [b':', next, ..] if text.back(name.start, 1) == b':' && *next != b' ' && !is_quoted => {
            return None;
        }
        [b'=' | b'!', b'=', b'=', ..] => (Operator::BeforeLiteral, 3),
        [b'=' | b'!', b'=', ..] => (Operator::BeforeLiteral, 2),
        [b':' | b'?', b'=', ..] | [b'=', b'>', ..] => (Operator::SpacedEquals, 2),
        // `NAME= command` gives an empty value.
        [b'=', ..] if at == closed => return Some((Operator::Equals, at + 1)),
        [b'=', ..] => (Operator::SpacedEquals, 1),
        [b':', b'*', b'*', b' ', ..] => (Operator::Colon, 3),
        [b':', ..] if is_quoted && is_conditional(text, name.start) => return None,
        // This is a role of reStructuredText, as in `pass :class:`.
        [b':', b'a'..=b'z', ..] if at > closed => return None,
        // In `user:password:host` and `secret:read`, the colon joins the parts of one word.
        [b':', b'a'..=b'z', ..] if !is_quoted => (Operator::Adjacent, 1),
        [b':', ..] => (Operator::Colon, 1),
        [0xef, 0xbc, 0x9a, ..] => (Operator::Colon, '：'.len_utf8()),
        [b'>', ..] if at == name.end && text.back(name.start, 1) != b'/' => (Operator::Element, 1),
        [b'|', b' ', ..] if starts_cell(text, name.start) => (Operator::Adjacent, 1),
        [b',', ..] if is_quoted && is_first_argument(text, name.start) => (Operator::Adjacent, 1),
        [b'(', b'"' | b'\'', ..] if text.has(name.start, "set") => (Operator::Adjacent, 1),
        [b'i', b's', b' ' | b':', ..] if at > closed => (Operator::Adjacent, 3),
        [b'"' | b'\'', ..] if at > closed && !is_quoted => {
            let is_statement = is_first_on_line(text, name.start)
                || text.byte(name.start) == b'-'
                || !text.slice(name.clone()).iter().any(u8::is_ascii_lowercase);
            if is_statement {
                (Operator::BeforeLiteral, 0)
            } else {
                (Operator::Adjacent, 0)
            }
        }
        [b'-', ..] => return None,
        _ if at > closed && !is_quoted && is_setting(text, name, at) => (Operator::Adjacent, 0),
        _ => return None,
    };
    Some((operator, text.skip_blanks(at + length)))
}

/// Whether the quoted name is the first branch of `ok ? "pass" : "fail"`.
fn is_conditional(text: Text<'_>, name: usize) -> bool {
    let quote = text.run_start(name, 2, |byte| b"\"'` ".contains(&byte));
    text.back(quote, 1) == b'?'
}

/// Whether only indentation, a diff's or a list's mark, or `export` comes before the name.
pub(super) fn is_first_on_line(text: Text<'_>, name: usize) -> bool {
    let mut start = text.run_start(name, 64, |byte| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_')
    });
    if text.starts_line(name) {
        return true;
    }
    if text.until(start).ends_with(b"export ") {
        start -= "export ".len();
    }
    text.starts_line(text.run_start(start, 64, |byte| b" \t+-#".contains(&byte)))
}

fn starts_cell(text: Text<'_>, name: usize) -> bool {
    let start = text.run_start(name, 32, |byte| {
        byte.is_ascii_alphabetic() || b" *`".contains(&byte)
    });
    text.back(start, 1) == b'|'
}

fn is_first_argument(text: Text<'_>, name: usize) -> bool {
    text.back(name, 2) == b'(' || text.byte(name) == b'-'
}

/// Whether a name with only a space after it is an option, or a setting as in `.netrc`,
/// `redis.conf` or a Dockerfile, whose one value ends the line. C's macros and types have that
/// shape too, so few names count.
fn is_setting(text: Text<'_>, name: &Range<usize>, value: usize) -> bool {
    let is_known = is_one_of(
        text.slice(name.clone()),
        &["password", "requirepass", "secret", "token", "key"],
    ) || text.until(name.start).ends_with(b"ENV ");
    let value_end =
        || text.run_end_within(value, 128, |byte| byte.is_ascii_graphic() && byte != b'\\');
    text.has(name.start, "--") || is_known && text.ends_line(value_end())
}

/// Where the value starts in `name: DB_PASSWORD, value: ...`, as Kubernetes and .NET list settings.
fn after_value_label(text: Text<'_>, at: usize) -> Option<usize> {
    let label = text.run_end_within(at, 40, |byte| {
        byte.is_ascii_whitespace() || b",\"'\\+".contains(&byte)
    });
    if !text.has_any_case(label, "value") {
        return None;
    }
    let operator = text.run_end_within(label + "value".len(), 2, |byte| b"\"'\\".contains(&byte));
    matches!(text.byte(operator), b':' | b'=').then(|| text.skip_blanks(operator + 1))
}

/// Skips the type in `password: str = "..."`.
fn after_type(text: Text<'_>, start: usize) -> Option<(Operator, usize)> {
    let end = text.run_end_within(start, 40, |byte| {
        byte.is_ascii_alphanumeric() || b"_&'<>[]|?. ".contains(&byte)
    });
    (end > start && text.byte(start) != b'\'' && text.has(end - 1, " = "))
        .then(|| (Operator::BeforeLiteral, text.skip_blanks(end + 1)))
}

/// Skips to the value of a YAML block scalar.
fn on_next_line(text: Text<'_>, start: usize) -> Option<(Operator, usize)> {
    if !matches!(text.byte(start), b'|' | b'>') {
        return None;
    }
    let end = text.run_end_within(start + 1, 2, |byte| matches!(byte, b'-' | b'+' | b'\r'));
    (text.byte(end) == b'\n').then(|| (Operator::Adjacent, text.skip_blanks(end + 1)))
}
