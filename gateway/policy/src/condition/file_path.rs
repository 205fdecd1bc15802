//! What a server may open when it takes a string for a path.
//!
//! A policy does not say which arguments are paths, and a server resolves any string that it is
//! given as one. So a match that appears only after resolving always counts. A match that resolving
//! loses counts only if the string may really be a path, since prose and code lose matches too.

use percent_encoding::percent_decode_str;

/// The longest path that Linux opens.
pub(super) const MAX_PATH_BYTES: usize = 4096;

/// A test of a string, and its result for the string as it was written.
#[derive(Clone, Copy)]
pub(super) struct TextTest<'a> {
    pub(super) matches: &'a dyn Fn(&str) -> bool,
    pub(super) as_written: bool,
}

impl TextTest<'_> {
    /// Whether every way to resolve `text` gives the same result. A string with nothing to resolve
    /// costs no allocation.
    pub(super) fn is_same_resolved(self, text: &str) -> bool {
        if !self.as_written && !self.is_same_trimmed(text) {
            return false;
        }
        if memchr::memchr2(b'/', b'\\', text.as_bytes()).is_none() {
            return true;
        }
        let is_url = match split_url(text) {
            Some((origin, rest)) if !self.is_same_as_url(origin, rest) => return false,
            // Enough `..` segments remove the scheme too, and leave a relative path.
            Some(_) => !(has_parent_segment(text) && Resolved::of(text).removes_first),
            None => false,
        };
        (is_url || self.is_same_on_unix(text)) && self.is_same_on_windows(text)
    }

    /// Whether the trimmed path still does not match. Some servers trim a path, and C ends it at a
    /// NUL.
    fn is_same_trimmed(self, text: &str) -> bool {
        if !starts_as_path(text.trim_start()) {
            return true;
        }
        let trimmed = text.split('\0').next().unwrap_or_default().trim();
        trimmed.len() == text.len() || (!(self.matches)(trimmed) && self.is_same_resolved(trimmed))
    }

    fn is_same_on_unix(self, text: &str) -> bool {
        let needs_resolving = |(at, segment): (usize, &str)| match segment {
            "" => at > 0,
            _ => matches!(segment, "." | ".."),
        };
        let is_resolved = !text.split('/').enumerate().any(needs_resolving);
        is_resolved || self.is_same_as_path(text, "")
    }

    fn is_same_on_windows(self, text: &str) -> bool {
        let drive = drive(text);
        let has_backslash =
            text.contains('\\') && (starts_as_path(text) || has_parent_segment(text));
        if drive.is_empty() && !has_backslash {
            return true;
        }
        let matches = |path: &str| (self.matches)(path) || (self.matches)(&path.replace('/', "\\"));
        let after_drive = text.get(drive.len()..).unwrap_or_default();
        let with_either_separator = TextTest {
            matches: &matches,
            ..self
        };
        with_either_separator.is_same_as_path(&after_drive.replace('\\', "/"), drive)
    }

    fn is_same_as_path(self, text: &str, drive: &str) -> bool {
        let is_prose = starts_as_prose(text);
        if is_prose && !has_parent_segment(text) {
            return true;
        }
        let resolved = Resolved::of(text);
        let may_be_path = if resolved.removes_any {
            !(is_prose && resolved.path.contains('\n'))
        } else {
            starts_as_path(text) && resolved.path.len() <= MAX_PATH_BYTES
        };
        if self.as_written && !may_be_path {
            return true;
        }
        // A rule may spell the start of a path as the call does.
        let roots: &[&str] = if text.starts_with("//") {
            &["/", "//"]
        } else if text.starts_with('/') {
            &["/"]
        } else if text.starts_with("./") && !resolved.path.starts_with("..") {
            &["", "./"]
        } else {
            &[""]
        };
        let is_match = roots
            .iter()
            .any(|root| resolved.matches(&format!("{drive}{root}"), "", self.matches));
        is_match == self.as_written
    }

    fn is_same_as_url(self, origin: &str, rest: &str) -> bool {
        let (path, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        if has_file_scheme(origin) {
            // A server that only strips `file://` takes the query for a part of the path.
            return self.is_same_as_file_url(origin, path)
                && (query.is_empty() || self.is_same_as_file_url(origin, rest));
        }
        // In other URLs a spare slash has a meaning, and only dot segments are resolved.
        if !path.split(['/', '\\']).any(is_dot_segment) {
            return true;
        }
        let resolved = Resolved::of(&decode_dots(path).replace('\\', "/"));
        resolved.matches(&format!("{origin}/"), query, self.matches) == self.as_written
    }

    fn is_same_as_file_url(self, origin: &str, path: &str) -> bool {
        let mut path = decode_dots(path);
        for separator in ["\\", "%2f", "%2F", "%5c", "%5C"] {
            path = path.replace(separator, "/");
        }
        let resolved = Resolved::of(&path);
        let matches = |url: &str| {
            (self.matches)(url) || (self.matches)(&percent_decode_str(url).decode_utf8_lossy())
        };
        let roots = [&format!("{origin}/"), "file:///", "/"];
        let is_match = roots
            .iter()
            .any(|root| resolved.matches(root, "", &matches));
        is_match == self.as_written
    }
}

/// A path without its root, its spare slashes, and the dot segments that spelling alone resolves.
struct Resolved {
    path: String,
    /// Whether it was written as a folder, with a slash or a dot segment at its end.
    is_folder: bool,
    /// Whether a `..` removed some segment.
    removes_any: bool,
    /// Whether a `..` removed the first segment.
    removes_first: bool,
}

impl Resolved {
    fn of(text: &str) -> Self {
        let is_folder = matches!(text.rsplit('/').next(), Some("" | "." | ".."));
        let mut resolved = Self {
            path: String::new(),
            is_folder,
            removes_any: false,
            removes_first: false,
        };
        let mut depth = 0_usize;
        for segment in text.split('/') {
            match segment {
                "" | "." => {}
                ".." if depth > 0 => {
                    depth -= 1;
                    let parent_end = resolved.path.rfind('/').unwrap_or(0);
                    resolved.path.truncate(parent_end);
                    resolved.removes_any = true;
                    resolved.removes_first |= depth == 0;
                }
                ".." if text.starts_with('/') => {}
                _ => {
                    if !resolved.path.is_empty() {
                        resolved.path.push('/');
                    }
                    resolved.path.push_str(segment);
                    depth += usize::from(segment != "..");
                }
            }
        }
        resolved
    }

    /// Whether the path matches between `root` and `query`. A folder is tried with and without its
    /// final slash, since a rule may name it either way.
    fn matches(&self, root: &str, query: &str, matches: &dyn Fn(&str) -> bool) -> bool {
        if root.is_empty() && self.path.is_empty() {
            return matches(".");
        }
        matches(&[root, &self.path, query].concat())
            || (self.is_folder
                && !self.path.is_empty()
                && matches(&[root, &self.path, "/", query].concat()))
    }
}

/// A URL's scheme and authority, and what follows them.
fn split_url(text: &str) -> Option<(&str, &str)> {
    let (start, rest) = text.split_once('/')?;
    // One letter before the colon is a drive.
    if start.len() < 3 || !start.ends_with(':') {
        return None;
    }
    match rest.strip_prefix('/') {
        Some(rest) => {
            let authority = rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len());
            text.split_at_checked(start.len() + 2 + authority)
        }
        None if has_file_scheme(start) => text.split_at_checked(start.len()),
        None => None,
    }
}

fn has_file_scheme(text: &str) -> bool {
    text.get(..5)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"))
}

/// `C:` in `C:\a` or `C:/a`, and otherwise nothing.
fn drive(text: &str) -> &str {
    match text.as_bytes() {
        [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic() => {
            text.get(..2).unwrap_or_default()
        }
        _ => "",
    }
}

pub(super) fn first_segment(text: &str) -> &str {
    text.split(['/', '\\'])
        .find(|segment| !segment.is_empty())
        .unwrap_or_default()
}

/// Whether the text starts like a path. A space in the first segment suggests prose, as in
/// `/ask what is https://example.com`.
fn starts_as_path(text: &str) -> bool {
    let has_root = text.starts_with(['/', '\\', '.', '~']) || !drive(text).is_empty();
    has_root && !first_segment(text).contains(char::is_whitespace)
}

/// Whether it starts with a comment or with a whole line, which is no folder's name.
fn starts_as_prose(text: &str) -> bool {
    let first = first_segment(text);
    let is_comment = text.starts_with('/')
        && first.starts_with([' ', '\t', '*', '!'])
        && first.contains(char::is_whitespace);
    is_comment || first.contains('\n')
}

fn has_parent_segment(text: &str) -> bool {
    text.contains("..") && text.split(['/', '\\']).any(|segment| segment == "..")
}

/// Whether a segment of a URL is `.` or `..`, encoded or not.
fn is_dot_segment(segment: &str) -> bool {
    percent_decode_str(segment).eq(*b".") || percent_decode_str(segment).eq(*b"..")
}

fn decode_dots(path: &str) -> String {
    path.replace("%2e", ".").replace("%2E", ".")
}
