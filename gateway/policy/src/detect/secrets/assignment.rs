//! Values that are assigned to a secret's name, in configuration, source code and logs.

use std::ops::Range;

use super::authorization;
use super::name::{self, Holds};
use super::value::{self, JUDGED_LENGTH};
use crate::detect::text::{Text, contains, ends_with, is_one_of, is_space};

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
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

pub(super) fn may_be_heading(text: Text<'_>, name: &Range<usize>) -> bool {
    let is_padding = |byte| matches!(byte, b' ' | b'"' | b'*' | b'`');
    let after = text.run_end_within(name.end, 40, is_padding);
    let is_last = text.ends_line(after) && after < text.len();
    is_last || matches!(text.byte(after), b',' | b';' | b'\t' | b'|')
}

/// Judges a value whose bounds are known: that of a JSON member or a cell.
pub(super) fn read_whole(
    text: Text<'_>,
    range: Range<usize>,
    holds: Holds,
) -> Option<Range<usize>> {
    let range =
        range.start..text.run_start(range.end, range.len(), |byte| matches!(byte, b'\n' | b'\r'));
    if holds != Holds::Password
        && let Some(credentials) =
            authorization::read_credentials(text.truncated(range.end), range.start, true)
    {
        return Some(credentials);
    }
    value::is_secret(text.slice(range.clone()), holds).then_some(range)
}

/// Reads the secret that is assigned to `name`, if there is one.
pub(super) fn read(text: Text<'_>, name: Range<usize>) -> Option<Range<usize>> {
    let (operator, start) = read_operator(text, &name)?;
    let holds = name::classify_in(text, &name)?;
    let (operator, start) = match operator {
        Operator::Colon => after_type(text, start)
            .or_else(|| on_next_line(text, start))
            .unwrap_or((operator, start)),
        _ => (operator, start),
    };
    let quote = Quote::at(text, start);
    let start = quote.map_or(start, |quote| quote.content);
    if holds != Holds::Password
        && let Some(credentials) = authorization::read_credentials(text, start, true)
    {
        return Some(credentials);
    }
    let is_shell_variable = operator == Operator::Equals
        && !text.slice(name.clone()).iter().any(u8::is_ascii_lowercase);
    let end_in = |text: Text<'_>| match quote {
        Some(quote) => quote.end(text),
        None if operator == Operator::Element => {
            text.run_end(start, |byte| !matches!(byte, b'<' | b'\n'))
        }
        None if holds == Holds::Cookie => line_end(text, start),
        None => bare_end(
            text,
            start,
            is_shell_variable && is_first_on_line(text, name.start),
        ),
    };
    // Only a value that is accepted is read to its end, which keeps the search linear.
    let end = end_in(text.truncated(start + JUDGED_LENGTH));
    let value = text.slice(start..end);
    if holds == Holds::Password
        && quote.is_none()
        && matches!(operator, Operator::Equals | Operator::Colon)
        && let Some(phrase) = read_passphrase(text, &name, start..end)
    {
        return Some(phrase);
    }
    let is_data = match (operator, quote) {
        (Operator::Adjacent, _) => is_unusual(value) && (quote.is_some() || !is_expression(value)),
        (Operator::Element, _) => text.has(end, "</") || value.len() + 4 > JUDGED_LENGTH,
        (_, Some(quote)) => !is_between_literals(text, &name, quote, value),
        (Operator::BeforeLiteral, None) => false,
        (_, None) => is_bare_data(text, &name, operator, start..end, is_shell_variable),
    };
    let is_own_name = value.eq_ignore_ascii_case(text.slice(name.clone()));
    (is_data && !is_own_name && value::is_secret(value, holds)).then(|| start..end_in(text))
}

/// Reads what follows a name, and returns where the value starts.
fn read_operator(text: Text<'_>, name: &Range<usize>) -> Option<(Operator, usize)> {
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
        [b'=' | b'!', b'=', b'=', ..] => (Operator::BeforeLiteral, 3),
        [b'=' | b'!', b'=', ..] => (Operator::BeforeLiteral, 2),
        [b':' | b'?', b'=', ..] | [b'=', b'>', ..] => (Operator::SpacedEquals, 2),
        // `NAME= command` gives an empty value.
        [b'=', ..] if at == closed => return Some((Operator::Equals, at + 1)),
        [b'=', ..] => (Operator::SpacedEquals, 1),
        [b':', b'*', b'*', b' ', ..] => (Operator::Colon, 3),
        // In `user:password:host` and `secret:read`, the colon joins the parts of one word.
        [b':', b'a'..=b'z', ..] if !is_quoted => (Operator::Adjacent, 1),
        [b':', ..] => (Operator::Colon, 1),
        [0xef, 0xbc, 0x9a, ..] => (Operator::Colon, '：'.len_utf8()),
        [b'>', ..] if at == name.end && text.back(name.start, 1) != b'/' => (Operator::Element, 1),
        [b'|', b' ', ..] => (Operator::Adjacent, 1),
        [b',', ..] if is_quoted && is_first_argument(text, name.start) => (Operator::Adjacent, 1),
        [b'(', b'"' | b'\'', ..] if text.has(name.start, "set") => (Operator::Adjacent, 1),
        [b'i', b's', b' ' | b':', ..] if at > closed => (Operator::Adjacent, 3),
        [b'"' | b'\'', ..] if at > closed && !is_quoted => {
            let is_statement = is_first_on_line(text, name.start)
                || text.byte(name.start) == b'-'
                || !text.slice(name.clone()).iter().any(u8::is_ascii_lowercase);
            (
                if is_statement {
                    Operator::BeforeLiteral
                } else {
                    Operator::Adjacent
                },
                0,
            )
        }
        [b'-', ..] => return None,
        _ if at > closed && !is_quoted && is_setting(text, name, at) => (Operator::Adjacent, 0),
        _ => return None,
    };
    Some((operator, text.skip_blanks(at + length)))
}

fn is_first_argument(text: Text<'_>, name: usize) -> bool {
    text.back(name, 2) == b'(' || text.byte(name) == b'-'
}

/// Whether a name with only a space after it is an option, or a setting as in `.netrc` or
/// `redis.conf`, whose one value ends the line.
fn is_setting(text: Text<'_>, name: &Range<usize>, value: usize) -> bool {
    text.has(name.start, "--")
        || text.ends_line(
            text.run_end_within(value, 128, |byte| byte.is_ascii_graphic() && byte != b'\\'),
        )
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

/// An opening quote.
#[derive(Clone, Copy)]
struct Quote {
    closing: char,
    /// How many backslashes the quote has, since it is itself inside a string.
    escapes: usize,
    /// Where the quoted text starts.
    content: usize,
}

impl Quote {
    fn at(text: Text<'_>, start: usize) -> Option<Self> {
        let has_prefix =
            b"bBrRuf@".contains(&text.byte(start)) && matches!(text.byte(start + 1), b'"' | b'\'');
        let start = start + usize::from(has_prefix);
        let mark = text.run_end_within(start, 7, |byte| byte == b'\\');
        let opening = text.char_at(mark);
        let closing = match opening {
            '"' | '\'' | '`' => opening,
            '“' => '”',
            '‘' => '’',
            _ => return None,
        };
        let length = if text.has(mark, "\"\"\"") || text.has(mark, "'''") {
            3
        } else {
            opening.len_utf8()
        };
        Some(Self {
            closing,
            escapes: mark - start,
            content: mark + length,
        })
    }

    /// Where the quoted text ends: at the closing quote, or else with the line.
    fn end(self, text: Text<'_>) -> usize {
        let mut backslashes = 0;
        let mut characters = text.str(self.content..text.len()).char_indices();
        while let Some((offset, c)) = characters.next() {
            let at = self.content + offset;
            if c == self.closing && backslashes % (2 * self.escapes + 2) == self.escapes {
                // SQL, YAML and CSV escape a quote by doubling it.
                let is_doubled = offset > 0 && text.char_at(at + 1) == c && !text.ends_word(at + 2);
                if !is_doubled {
                    return at - self.escapes;
                }
                characters.next();
            } else if matches!(c, '\n' | '\r') {
                return at;
            }
            backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        }
        text.len()
    }
}

/// Whether the quote closes a literal that the name is in, as in `"password=" + password + "&"`.
fn is_between_literals(text: Text<'_>, name: &Range<usize>, quote: Quote, value: &[u8]) -> bool {
    let is_closed = text.char_at(quote.content + value.len() + quote.escapes) == quote.closing;
    let starts_like_code = matches!(
        value,
        [
            b' ' | b')' | b',' | b';' | b']' | b'}' | b'+' | b'.' | b'%',
            ..
        ]
    );
    let is_name_quoted = matches!(text.byte(name.end), b'"' | b'\'' | b'\\');
    let has_code = value.contains(&b' ')
        || value.ends_with(b"+")
        || value.ends_with(b".")
        || value.ends_with(b"(");
    starts_like_code && (!is_closed || has_code && !is_name_quoted)
}

fn line_end(text: Text<'_>, start: usize) -> usize {
    (start..text.len())
        .find(|&at| text.ends_line(at) || matches!(text.byte(at), b'"' | b'\''))
        .unwrap_or(text.len())
}

/// Where a value without quotes ends. On a line of a `.env` file, punctuation does not end it.
fn bare_end(text: Text<'_>, start: usize, is_whole_line: bool) -> usize {
    let mut depth = 0_usize;
    for (offset, c) in text.str(start..text.len()).char_indices() {
        let at = start + offset;
        let is_last = || {
            !text.byte(at + 1).is_ascii_graphic() || b",;)]}\"'\\/>".contains(&text.byte(at + 1))
        };
        let ends = match c {
            '\\' => matches!(text.byte(at + 1), b'n' | b'r' | b't' | b'"'),
            '"' | '\'' | '`' => is_last(),
            '&' | ';' | ',' if starts_parameter(text, at + 1) => true,
            '!'..='~' if is_whole_line => false,
            '(' | '[' | '{' => {
                depth += 1;
                false
            }
            ')' | ']' | '}' if depth > 0 => {
                depth -= 1;
                false
            }
            ')' | ']' | '}' | ',' | ';' => is_last(),
            '<' => text.byte(at + 1) == b'/',
            _ => c.is_control() || is_space(c) || matches!(c, '，' | '。' | '”' | '’'),
        };
        if ends {
            return at;
        }
    }
    text.len()
}

/// Whether the next `name=` of a query or a connection string starts here.
fn starts_parameter(text: Text<'_>, at: usize) -> bool {
    let end = text.run_end_within(at, 32, |byte| {
        byte.is_ascii_alphabetic() || b"_- ".contains(&byte)
    });
    end > at && text.byte(end) == b'='
}

/// Whether only indentation, a diff's or a list's mark, or `export` comes before the name.
fn is_first_on_line(text: Text<'_>, name: usize) -> bool {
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

/// Reads several words without quotes that fill the rest of a line of configuration.
fn read_passphrase(
    text: Text<'_>,
    name: &Range<usize>,
    first: Range<usize>,
) -> Option<Range<usize>> {
    let end = text.run_end_within(first.start, 128, |byte| {
        byte.is_ascii_alphanumeric() || byte == b' '
    });
    let phrase = text.slice(first.start..end).trim_ascii_end();
    let is_phrase = phrase.split(|&byte| byte == b' ').count() >= 3
        && text.ends_line(end)
        && is_first_on_line(text, name.start)
        && value::is_secret(text.slice(first.clone()), Holds::Password)
        && value::is_secret(phrase, Holds::Password);
    is_phrase.then_some(first.start..first.start + phrase.len())
}

/// Whether a value has more in it than a word or a number would.
fn is_unusual(value: &[u8]) -> bool {
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let is_mixed = has_digit && value.iter().any(u8::is_ascii_alphabetic) && !value.contains(&b'_');
    !value.contains(&b' ') && (value.len() >= 7 && is_mixed || value::looks_random(value))
}

/// Whether a value without quotes is code: a call, an index, a member or a generic type.
fn is_expression(value: &[u8]) -> bool {
    let operand = value
        .iter()
        .position(|byte| !b"&*!-(:@[{\\".contains(byte))
        .unwrap_or(value.len());
    let (operators, rest) = value.split_at(operand);
    let length = rest
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$'))
        .count();
    let (head, tail) = rest.split_at(length);
    let is_code_character =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_$.,:;()[]{}<>&*?!'\"`=+-/|\\".contains(byte);
    let is_identifier =
        |part: &[u8]| !part.first().is_some_and(u8::is_ascii_digit) && !value::looks_random(part);
    let is_path = || {
        rest.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
            .all(is_identifier)
    };
    match tail {
        _ if matches!(operators, [b'(' | b'[' | b'{', ..])
            && matches!(rest, [] | [b'"' | b'\'', ..]) =>
        {
            true
        }
        [b'(' | b'[', b'"' | b'\'', ..] => true,
        _ if !value.iter().all(is_code_character) || !is_identifier(head) => false,
        [b'(' | b'[' | b'<', ..]
        | [b'!', b'(' | b'[', ..]
        | [b':', b':', ..]
        | [b'-', b'>', ..] => {
            is_path()
                || !value::looks_random(value)
                || matches!(value.last(), Some(b')' | b']' | b'('))
        }
        [b'.', _, ..] | [b'?' | b'!', b'.', ..] => {
            is_path() || tail.contains(&b'(') || tail.contains(&b'[')
        }
        _ => !operators.is_empty() && !rest.iter().any(u8::is_ascii_digit),
    }
}

/// Whether a value without quotes is data, and not a variable, a type or the start of a sentence.
fn is_bare_data(
    text: Text<'_>,
    name: &Range<usize>,
    operator: Operator,
    range: Range<usize>,
    is_shell_variable: bool,
) -> bool {
    let value = text.slice(range.clone());
    if is_expression(value) {
        return false;
    }
    let is_word = value
        .iter()
        .all(|byte| byte.is_ascii_alphabetic() || b"_.?:".contains(byte));
    let after = text.skip_blanks(range.end);
    let is_argument = matches!(text.byte(range.end), b',' | b')' | b';');
    if !is_word || value::looks_random(value) {
        // `password1` is a variable where it is an argument, and `sha256_hash` is one anywhere in code.
        let is_identifier = value
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            && !value::looks_random(value);
        let is_in_code =
            is_argument && text.back(name.start, 1) != b';' || operator == Operator::SpacedEquals;
        let is_numbered_name = value.split_last().is_some_and(|(_, stem)| {
            name::classify(stem).is_some() && !stem.iter().any(u8::is_ascii_digit)
        });
        let is_type = operator == Operator::Colon
            && is_argument
            && matches!(value, [b'A'..=b'Z', .., b'a'..=b'z']);
        let is_small_number = value.len() < 4 && value.iter().all(u8::is_ascii_digit);
        return !(is_identifier
            && is_in_code
            && (value.contains(&b'_') || is_numbered_name || is_type)
            || is_small_number);
    }
    let is_last = text.ends_line(after) || text.byte(after) == b'#';
    let is_parameter =
        matches!(text.back(name.start, 1), b';' | b'&' | b'?') || text.has(name.start, "--");
    let is_variable = value.contains(&b'_') || contains(value, "pass") || ends_with(value, "pwd");
    match operator {
        Operator::Equals if is_shell_variable => !is_argument || is_parameter,
        Operator::Equals if is_parameter => true,
        Operator::Equals => {
            value.len() >= 6 && !is_variable && !is_argument && text.back(name.start, 1) != b'('
        }
        Operator::SpacedEquals => {
            is_last
                && value.len() >= 6
                && !is_variable
                && text.starts_line(name.start)
                && !is_one_of(value, &["function"])
        }
        _ => {
            let is_type =
                matches!(value, [b'A'..=b'Z', ..]) && text.byte(name.start).is_ascii_lowercase();
            let ends_sentence = matches!(value.last(), Some(b'.' | b':' | b'?'));
            let is_setting =
                is_first_on_line(text, name.start) || text.until(range.start).ends_with(b"value: ");
            is_last
                && value.len() >= 5
                && !value.contains(&b'_')
                && !is_type
                && !ends_sentence
                && is_setting
        }
    }
}
