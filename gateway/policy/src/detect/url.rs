//! Links: `http(s)://...`, `www....` and bare host names.

use std::ops::Range;

use super::ip;
use super::text::{Text, ends_with, is_one_of, is_space, is_spaced_letter};
use super::top_level_domain::{TopLevelDomain, classify};

/// Labels under which countries register names, as in `example.co.id`.
const SECOND_LEVELS: &[&str] = &["co", "com", "org", "net", "gov", "edu", "ac"];
/// What source code reads members of, as in `self.app` and `logger.info`.
const RECEIVERS: &[&str] = &[
    "self", "this", "cls", "log", "logger", "logging", "console", "java", "std",
];

pub(super) fn find(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    let mut at = 0;
    while let Some(offset) = memchr::memchr2(b'.', b':', text.from(at)) {
        let mark = at + offset;
        let (link, resume) = if text.byte(mark) == b':' {
            (read_with_scheme(text, mark), mark + 1)
        } else {
            read_bare(text, at, mark)
        };
        at = resume;
        if let Some(link) = link {
            at = at.max(link.end);
            found.push(link);
        }
    }
}

fn read_with_scheme(text: Text<'_>, colon: usize) -> Option<Range<usize>> {
    // Browsers take backslashes for slashes, and some JSON writers escape each slash.
    let host = text.run_end_within(colon + 1, 4, |byte| matches!(byte, b'/' | b'\\'));
    if host == colon + 1 || text.ends_line(colon + 1) {
        return None;
    }
    let scheme = ["https", "http"]
        .iter()
        .find(|scheme| ends_with(text.until(colon), scheme))?;
    let end = link_end(text, host);
    (end > host).then_some(colon - scheme.len()..end)
}

fn is_label(c: char) -> bool {
    is_spaced_letter(c) || matches!(c, '-' | '_')
}

/// Reads the dotted name whose first dot is at `dot`, and that starts no earlier than `floor`.
/// Also returns where the search goes on.
fn read_bare(text: Text<'_>, floor: usize, dot: usize) -> (Option<Range<usize>>, usize) {
    let mut end = dot;
    let mut last_label = dot;
    while text.byte(end) == b'.' && is_spaced_letter(text.char_at(end + 1)) {
        last_label = end + 1;
        let rest = text.str(last_label..text.len());
        end = last_label + rest.find(|c| !is_label(c)).unwrap_or(rest.len());
    }
    if end == dot {
        return (None, dot + 1);
    }
    let resume = end;
    end = text.run_start(end, end - last_label, |byte| matches!(byte, b'-' | b'_'));
    let start = floor + text.str(floor..dot).trim_end_matches(is_label).len();
    let start = text.run_end(text.skip_escape(start), |byte| matches!(byte, b'-' | b'_'));
    if start >= dot {
        // In `see...example.com` and `*.example.com`, the name starts after this dot.
        return (None, dot + 1);
    }
    let link = is_host(text, start..end, dot, last_label).then(|| {
        let continues = match text.byte(end) {
            b':' => text.byte(end + 1).is_ascii_digit(),
            byte => matches!(byte, b'/' | b'?' | b'#'),
        };
        // A browser takes `www.example.com@example.net` to the second host.
        start..if continues || text.byte(end) == b'@' {
            link_end(text, end)
        } else {
            end
        }
    });
    (link, resume)
}

fn is_host(text: Text<'_>, name: Range<usize>, first_dot: usize, last_label: usize) -> bool {
    let first = text.slice(name.start..first_dot);
    let last = text.slice(last_label..name.end);
    let after = text.byte(name.end);
    let is_mail_domain = text.back(name.start, 1) == b'@' && !text.starts_word(name.start - 1);
    let has_path = matches!(after, b'/' | b'?') && text.byte(name.end + 1).is_ascii_alphanumeric();
    if first.eq_ignore_ascii_case(b"www") {
        return true;
    }
    if last.iter().all(u8::is_ascii_digit) {
        let has_port = after == b':' && text.byte(name.end + 1).is_ascii_digit();
        let is_network = text.byte(name.end + 1).is_ascii_digit() && text.ends_word(name.end + 3);
        return (has_port || has_path && !is_network) && ip::read_v4(text, first_dot) == Some(name);
    }

    if after == b'@' || is_mail_domain && !has_path {
        return false;
    }
    let second_level = text
        .slice(name.start..last_label - 1)
        .rsplit(|&byte| byte == b'.')
        .next()
        .unwrap_or_default();
    let follows_slashes = text.until(name.start).ends_with(b"//");
    let is_in_path = text.back(name.start, 1) == b'/' && !follows_slashes;
    match classify(last) {
        Some(_) if follows_slashes && text.back(name.start, 3) == b':' => true,
        Some(_) if has_path && !is_in_path => true,
        // There are over a thousand top-level domains, so a path makes a host of an unlisted one too.
        None => {
            let is_word = last.len() >= 3 && last.iter().all(u8::is_ascii_lowercase);
            is_word && !is_in_path && after == b'/' && text.byte(name.end + 1).is_ascii_alphabetic()
        }
        Some(TopLevelDomain::Ambiguous) => {
            last.len() == 2 && last_label - 1 > first_dot && is_one_of(second_level, SECOND_LEVELS)
        }
        Some(TopLevelDomain::Distinctive) if is_one_of(last, &["com", "org"]) => true,
        Some(TopLevelDomain::Distinctive) => {
            // A missing space leaves the next sentence's first word here: `done.It was`.
            let starts_sentence =
                matches!(last, b"It" | b"At" | b"To" | b"No" | b"My" | b"By" | b"Be");
            let is_member = last_label == first_dot + 1 && is_one_of(first, RECEIVERS);
            let is_code = is_member
                || after == b'('
                || text.has(name.end, " = ")
                || text.has(name.end, " import ");
            !is_in_path && !starts_sentence && !is_code
        }
    }
}

/// Where a link that goes on at `from` ends, without closing punctuation.
fn link_end(text: Text<'_>, from: usize) -> usize {
    let mut end = from;
    let mut depth = 0_usize;
    let mut is_in_path = false;
    for (offset, c) in text.str(from..text.len()).char_indices() {
        let at = from + offset;
        match c {
            '(' | '[' | '{' => {
                depth += 1;
                continue;
            }
            ')' | ']' | '}' if depth == 0 => break,
            ')' | ']' | '}' => depth -= 1,
            '"' | '<' | '>' | '`' | '|' => break,
            '\\' if matches!(text.byte(at + 1), b'n' | b'r' | b't' | b'"' | b'\'' | b'\\') => break,
            '\'' if text.ends_word(at + 1) => break,
            ',' | ';' if text.has_any_case(at + 1, "http") || text.has_any_case(at + 1, "www.") => {
                break;
            }
            ',' if !is_in_path && !has_user(text, at) => break,
            '?' => {
                is_in_path = true;
                continue;
            }
            '.' | ',' | ';' | ':' | '!' | '*' | '~' | '\'' | '\\' => continue,
            '/' | '#' => is_in_path = true,
            '!'..='~' => {}
            // An invisible character stays inside, so that the link is not taken for a shorter one.
            '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => continue,
            _ if is_space(c) || !c.is_alphanumeric() && !is_spaced_letter(c) => break,
            _ => {}
        }
        end = at + c.len_utf8();
    }
    end
}

/// Whether the authority goes on from `at` to an `@`, so that the real host comes later.
fn has_user(text: Text<'_>, at: usize) -> bool {
    let end = text.run_end_within(at, 64, |byte| {
        byte.is_ascii_graphic() && !matches!(byte, b'@' | b'/')
    });
    text.byte(end) == b'@'
}
