//! E-mail addresses.

use std::ops::Range;

use super::text::{Text, is_one_of, is_spaced_letter};

const MAX_DOMAIN_LENGTH: usize = 255;
/// Names such as `logo@2x.png` and `getty@tty1.service` have the shape of an address.
const FILE_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service", "tgz", "patch",
];

pub(super) fn find(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    for sign in memchr::memchr2_iter(b'@', b'%', text.bytes()) {
        let domain = match text.byte(sign) {
            b'@' => sign + 1,
            _ if text.has(sign, "%40") => sign + 3,
            _ => continue,
        };
        if let Some(end) = domain_end(text, domain)
            && let Some(start) = local_start(text, sign)
            && !is_login(text, start, end)
        {
            found.push(start..end);
        }
    }
}

/// Whether this is the `user@host` of a URL or of a Git remote.
fn is_login(text: Text<'_>, start: usize, end: usize) -> bool {
    text.until(start).ends_with(b"://") || text.has(start, "git@") && text.byte(end) == b':'
}

/// Tests for the letters of a part that has `sample` next to the `@`.
fn letters_like(sample: char) -> fn(char) -> bool {
    if is_spaced_letter(sample) || !sample.is_alphabetic() {
        is_spaced_letter
    } else {
        char::is_alphanumeric
    }
}

fn local_start(text: Text<'_>, sign: usize) -> Option<usize> {
    if text.back(sign, 1) == b'"' {
        let start = text.run_start(sign - 1, 64, |byte| !matches!(byte, b'"' | b'\n'));
        return (text.back(start, 1) == b'"').then(|| start - 1);
    }
    let is_letter = letters_like(text.char_before(sign));
    let mut start = sign;
    let mut at = sign;
    loop {
        let c = text.char_before(at);
        let follows_letter = || text.back(at, c.len_utf8() + 1).is_ascii_alphabetic();
        let is_apostrophe =
            matches!(c, '\'' | '’') && follows_letter() && !opens_python_string(text, at);
        let is_part = is_letter(c)
            || matches!(c, '_' | '+' | '-')
            || is_apostrophe
            || c == '.' && text.byte(at) != b'.';
        if !is_part || text.follows_escape(at) {
            return (start < sign).then_some(start);
        }
        at -= c.len_utf8();
        if is_letter(c) || c == '_' {
            start = at;
        }
    }
}

/// Whether the quote that ends at `at` is that of `b'...'` or `u'...'`.
fn opens_python_string(text: Text<'_>, at: usize) -> bool {
    b"bufr".contains(&text.back(at, 2)) && text.starts_word(at - 2)
}

fn domain_end(text: Text<'_>, start: usize) -> Option<usize> {
    let is_letter = letters_like(text.char_at(start));
    let mut label = start;
    let mut end = None;
    while label - start < MAX_DOMAIN_LENGTH {
        let rest = text.str(label..text.len());
        let length = rest
            .find(|c| !is_letter(c) && c != '-')
            .unwrap_or(rest.len());
        if length == 0 {
            break;
        }
        // A dash after the last label is punctuation, except in Punycode.
        let name = text.str(label..label + length);
        let is_punycode = name.starts_with("xn--");
        let top_level = if is_punycode {
            name
        } else {
            name.split('-').next().unwrap_or(name)
        };
        if label > start
            && top_level.len() >= 2
            && (is_punycode || !top_level.bytes().any(|byte| byte.is_ascii_digit()))
        {
            end = (!is_one_of(top_level.as_bytes(), FILE_EXTENSIONS))
                .then_some(label + top_level.len());
        }
        if text.byte(label + length) != b'.' {
            break;
        }
        label += length + 1;
    }
    end
}
