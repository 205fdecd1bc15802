//! Values without quotes, which may as well be code or the start of a sentence.

use std::ops::Range;

use super::operator::is_first_on_line;
use super::{Assignment, Operator, code};
use crate::detect::bytes::{ByteSet, all_bytes, contains};
use crate::detect::secrets::name::SecretKind;
use crate::detect::secrets::randomness::{
    JUDGED_LENGTH, is_unusual, looks_random, looks_scrambled,
};
use crate::detect::secrets::value;
use crate::detect::text::{Text, ends_with, is_space};

const MAX_SCRAMBLED_LENGTH: usize = 64;
const MAX_PASSPHRASE_LENGTH: usize = 128;

pub(super) fn read(assignment: &Assignment<'_>, start: usize) -> Option<Range<usize>> {
    let text = assignment.text;
    match (assignment.operator, assignment.kind) {
        (Operator::BeforeLiteral, _) => None,
        (Operator::Element, _) => {
            let end_in = |text: Text<'_>| text.run_end(start, |byte| !matches!(byte, b'<' | b'\n'));
            // The end of a long value is not in view yet.
            let is_closed =
                |range: Range<usize>| text.has(range.end, "</") || range.len() > JUDGED_LENGTH / 2;
            assignment.read_value(start, end_in, is_closed)
        }
        (_, SecretKind::Cookie) => {
            assignment.read_value(start, |text| line_end(text, start), |_| true)
        }
        (Operator::Equals | Operator::SpacedEquals | Operator::Colon, SecretKind::Password) => {
            read_passphrase(assignment, start)
                .or_else(|| read_scrambled(assignment, start))
                .or_else(|| read_word(assignment, start))
        }
        _ => read_word(assignment, start),
    }
}

/// Reads several words that fill the rest of a line of configuration.
fn read_passphrase(assignment: &Assignment<'_>, start: usize) -> Option<Range<usize>> {
    let text = assignment.text;
    let end = text.run_end_within(start, MAX_PASSPHRASE_LENGTH, |byte| {
        byte.is_ascii_alphanumeric() || byte == b' '
    });
    let phrase = text.slice(start..end).trim_ascii_end();
    let mut words = phrase.split(|&byte| byte == b' ');
    let is_passphrase = assignment.operator != Operator::SpacedEquals
        && text.ends_line(end)
        && is_first_on_line(text, assignment.name.start)
        && value::is_secret(words.next()?, SecretKind::Password)
        && words.count() >= 2
        && value::is_secret(phrase, SecretKind::Password);
    is_passphrase.then_some(start..start + phrase.len())
}

/// Reads a generated password, in which brackets and commas are just characters.
fn read_scrambled(assignment: &Assignment<'_>, start: usize) -> Option<Range<usize>> {
    let text = assignment.text;
    let mut end = text.run_end_within(start, MAX_SCRAMBLED_LENGTH, |byte| {
        byte.is_ascii_graphic() && !b"\"'`\\".contains(&byte)
    });
    let has_parameter =
        (start..end).any(|at| b"&;,".contains(&text.byte(at)) && starts_parameter(text, at + 1));
    if has_parameter || text.byte(end).is_ascii_graphic() && !text.ends_line(end) {
        return None;
    }
    if !text.ends_line(end) || !is_first_on_line(text, assignment.name.start) {
        end = text.run_start(end, (end - start).min(1), |byte| b",;".contains(&byte));
    }
    let password = text.slice(start..end);
    let field_type = text
        .slice(start..end + 1)
        .strip_suffix(b",")
        .or_else(|| password.strip_suffix(b","));
    let is_field =
        field_type.is_some_and(|field_type| code::is_type_of_field(field_type, assignment.name()));
    (looks_scrambled(password) && !is_field && value::is_secret(password, SecretKind::Password))
        .then_some(start..end)
}

fn read_word(assignment: &Assignment<'_>, start: usize) -> Option<Range<usize>> {
    let text = assignment.text;
    let is_env_line =
        is_environment_variable(assignment) && is_first_on_line(text, assignment.name.start);
    let is_data = |range: Range<usize>| {
        let value = text.slice(range.clone());
        let may_be_code = !is_env_line || matches!(value.last(), Some(b',' | b')' | b']'));
        let gives_key =
            || assignment.kind != SecretKind::Password && code::gives_key(value, assignment.name());
        if may_be_code && (gives_key() || code::is_expression(value)) {
            return false;
        }
        let is_plain = all_bytes(value, |byte| {
            byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'.' | b'?' | b':')
        });
        if assignment.operator == Operator::Adjacent {
            let is_markdown = value.contains(&b'`') || contains(value, "](");
            is_unusual(value) && !is_markdown
        } else if is_plain && !looks_random(value) {
            is_plain_word_data(assignment, range)
        } else {
            is_mixed_word_data(assignment, range)
        }
    };
    assignment.read_value(start, |text| word_end(text, start, is_env_line), is_data)
}

fn is_environment_variable(assignment: &Assignment<'_>) -> bool {
    assignment.operator == Operator::Equals && !assignment.name().iter().any(u8::is_ascii_lowercase)
}

/// Whether this is a part of a query, of a connection string or of a command line.
fn is_parameter(assignment: &Assignment<'_>, end: usize) -> bool {
    let text = assignment.text;
    matches!(text.back(assignment.name.start, 1), b';' | b'&' | b'?')
        || matches!(text.byte(end), b';' | b'&') && starts_parameter(text, end + 1)
        || assignment.name().starts_with(b"--")
}

/// Whether the value ends as an argument, a field or a statement does in source code.
fn ends_like_code(assignment: &Assignment<'_>, end: usize) -> bool {
    matches!(assignment.text.byte(end), b',' | b')' | b';') && !is_parameter(assignment, end)
}

/// A value with digits or symbols is data, unless something shows it to be code.
fn is_mixed_word_data(assignment: &Assignment<'_>, range: Range<usize>) -> bool {
    let value = assignment.text.slice(range.clone());
    let ends_like_code = ends_like_code(assignment, range.end);
    let is_variable = (ends_like_code || assignment.operator == Operator::SpacedEquals)
        && code::is_variable_with_digits(value);
    let is_type = ends_like_code
        && assignment.operator == Operator::Colon
        && (code::is_type(value) || code::is_type_of_field(value, assignment.name()));
    let is_small_number = value.len() < 4 && value.iter().all(u8::is_ascii_digit)
        || value.len() <= 12 && (value.starts_with(b"0x") || value.starts_with(b"1<<"));
    !is_variable && !is_type && !is_small_number
}

/// A plain word is a variable, a type or prose, unless it stands where configuration has its values.
fn is_plain_word_data(assignment: &Assignment<'_>, range: Range<usize>) -> bool {
    let text = assignment.text;
    let name = assignment.name.start;
    let value = text.slice(range.clone());
    let after = text.skip_blanks(range.end);
    let is_last_on_line = text.ends_line(after) || text.byte(after) == b'#';
    let may_be_variable = value.len() < 6
        || value::names_secret(value)
        || value.contains(&b'_')
        || contains(value, "pass")
        || ends_with(value, "pwd");
    match assignment.operator {
        Operator::Equals if is_parameter(assignment, range.end) => true,
        Operator::Equals if is_environment_variable(assignment) => {
            !matches!(text.byte(range.end), b',' | b')')
        }
        Operator::Equals => {
            !may_be_variable && !ends_like_code(assignment, range.end) && text.back(name, 1) != b'('
        }
        // An INI file does not indent its settings, and most code does indent its statements.
        Operator::SpacedEquals => !may_be_variable && is_last_on_line && text.starts_line(name),
        _ => {
            let is_setting = is_first_on_line(text, name)
                || text.until(name).ends_with(b", ")
                || text.until(range.start).ends_with(b"value: ");
            let is_word = value.len() >= 5 && value.iter().all(u8::is_ascii_alphabetic);
            is_setting
                && is_last_on_line
                && is_word
                && !code::is_type(value)
                && !value::names_secret(value)
        }
    }
}

fn line_end(text: Text<'_>, start: usize) -> usize {
    (start..text.len())
        .find(|&at| text.ends_line(at) || matches!(text.byte(at), b'"' | b'\''))
        .unwrap_or(text.len())
}

/// Where a value ends. On a line of a `.env` file, punctuation does not end it.
fn word_end(text: Text<'_>, start: usize, is_env_line: bool) -> usize {
    // No arm below acts on these bytes. Crafted text spends most of its time in this loop.
    static ORDINARY_BYTES: ByteSet = ByteSet::alphanumeric_and(b"!#$%*+-./:=>?@^_|~");
    let mut depth = 0_usize;
    let mut at = start;
    loop {
        at = text.run_end(at, |byte| ORDINARY_BYTES.has(byte));
        if at >= text.len() {
            return text.len();
        }
        let c = text.char_at(at);
        let is_last = || {
            !text.byte(at + 1).is_ascii_graphic() || b",:;)]}\"'`\\/>".contains(&text.byte(at + 1))
        };
        let ends = match c {
            '\\' => matches!(text.byte(at + 1), b'n' | b'r' | b't' | b'"'),
            '"' | '\'' | '`' => is_last(),
            '&' | ';' | ',' if starts_parameter(text, at + 1) && (!is_env_line || c == ';') => true,
            '!'..='~' if is_env_line => false,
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
        at += c.len_utf8();
    }
}

/// Whether the next `name=` of a query or a connection string, or `name:` of an object, starts here.
fn starts_parameter(text: Text<'_>, at: usize) -> bool {
    // Connection strings have names such as `User Id`.
    let may_have_space = text.back(at, 1) == b';';
    let end = text.run_end_within(at, 32, |byte| {
        byte.is_ascii_alphabetic() || b"_-".contains(&byte) || may_have_space && byte == b' '
    });
    (end > at + 1 || text.byte(at).is_ascii_lowercase()) && text.byte(end) == b'='
        || end > at + 2 && text.byte(end) == b':'
}
