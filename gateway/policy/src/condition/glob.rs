//! The operator `glob`. A path matches if it does so wherever a server starts from. It fails to
//! match only if no common file system would take it for a path that does.

use mcp_pep_wire::case::fold;
use percent_encoding::percent_decode_str;

use super::location::has_one_reading;
use super::wildcard::{matches_name, matches_sequence};
use crate::unicode::composed;

const ANY_DEPTH: &str = "**";
pub(super) const FILE_PATH: &str = "a file path, with no backslash, wildcard, percent-encoding, \
    scheme or drive, and no space or quote at either end";
const SAME_START: &str = "an absolute path if the rule's is, and otherwise a relative one that \
    does not start with `..` or `~`";
const SAME_SPELLING: &str = "spelled with the same letter case and characters as in the rule";

/// The folder from which a path or a pattern starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    Root,
    WorkingFolder,
    /// A pattern with `**` at its start, or a path with `..` or `~`.
    Anywhere,
}

#[derive(Clone, Debug)]
pub(crate) struct Glob {
    pub(super) text: String,
    start: Start,
    segments: Vec<String>,
    /// The segments as a file system that ignores letter case compares them.
    folded_segments: Vec<String>,
}

impl Glob {
    /// Reads a pattern. The error says what is wrong with it.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains(['[', '{', '\\']) || text.starts_with('!') {
            return Err("a glob has only the wildcards `*`, `**` and `?`, and `/` between names");
        }
        if text.starts_with('~') {
            return Err("a glob cannot start with `~`, since the server's home is not known");
        }
        if text.ends_with('/') {
            return Err("a glob does not end in `/`; a folder with all that it holds is `name/**`");
        }
        let relative = text.strip_prefix('/').unwrap_or(text);
        let segments: Vec<_> = relative.split('/').map(str::to_owned).collect();
        for segment in &segments {
            if matches!(segment.as_str(), "" | "." | "..") {
                return Err("a glob has no `.`, `..` or empty name, since no resolved path has");
            }
            if segment.contains(ANY_DEPTH) && segment != ANY_DEPTH {
                return Err("`**` stands alone between slashes, as in `**/*.pem`");
            }
        }
        let start = if text.starts_with('/') {
            Start::Root
        } else if text.starts_with(ANY_DEPTH) {
            Start::Anywhere
        } else {
            Start::WorkingFolder
        };
        Ok(Self {
            text: text.to_owned(),
            start,
            folded_segments: segments.iter().map(|name| folded(name)).collect(),
            segments,
        })
    }

    /// Whether the pattern is one name, which then matches in the server's working folder alone.
    pub(crate) fn is_bare_name(&self) -> bool {
        self.start == Start::WorkingFolder && self.segments.len() == 1
    }

    fn segments(&self, is_folded: bool) -> &[String] {
        if is_folded {
            &self.folded_segments
        } else {
            &self.segments
        }
    }

    /// Whether the path matches, whichever folder the server starts from.
    fn matches(&self, path: &ResolvedPath<'_>, is_folded: bool) -> bool {
        (self.start == Start::Anywhere || self.start == path.start)
            && matches_segments(self.segments(is_folded), &path.segments)
    }

    /// Whether the path matches if the server starts from some folder.
    fn may_match(&self, path: &ResolvedPath<'_>, is_folded: bool) -> bool {
        let pattern = self.segments(is_folded);
        if self.start == path.start && self.start != Start::Anywhere {
            return matches_segments(pattern, &path.segments);
        }
        if self.start == Start::WorkingFolder {
            // The path may lead into the working folder, at any of its segments.
            let below_any_folder = [&[ANY_DEPTH.to_owned()], pattern].concat();
            if matches_segments(&below_any_folder, &path.segments) {
                return true;
            }
        } else if matches_segments(pattern, &path.segments) {
            return true;
        }
        if path.start == Start::Root {
            return false;
        }
        // The folder that the path starts from may match the start of the pattern. Unless the
        // pattern says where that folder is, the path must supply one of its names: otherwise every
        // relative path would be unknown for `**/.git/**`.
        let is_name = |segment: &String| segment.contains(|letter| letter != '*');
        (1..=pattern.len())
            .filter_map(|skipped| pattern.get(skipped..))
            .filter(|tail| self.start == Start::Root || tail.iter().any(is_name))
            .any(|tail| matches_segments(tail, &path.segments))
    }
}

/// Whether the path matches one of `globs`. Where servers may differ, the error says what the path
/// must be.
pub(super) fn matches_any(
    globs: &[Glob],
    text: &str,
    ignore_case: bool,
) -> Result<bool, &'static str> {
    if !is_plain_path(text) {
        return Err(FILE_PATH);
    }
    let folded_text = folded(text);
    let path = ResolvedPath::of(if ignore_case { &folded_text } else { text });
    let matches =
        |path: &ResolvedPath<'_>| globs.iter().any(|glob| glob.matches(path, ignore_case));
    if matches(&path) {
        // `e*` matches `e` with a combining accent, and that may open a file whose name has `é`.
        let is_same_composed = text.is_ascii() || {
            let folded_path = ResolvedPath::of(&folded_text);
            globs.iter().any(|glob| glob.matches(&folded_path, true))
        };
        return is_same_composed.then_some(true).ok_or(SAME_SPELLING);
    }
    if globs.iter().any(|glob| glob.may_match(&path, ignore_case)) {
        return Err(SAME_START);
    }
    let may_match = |spelling: &str| {
        let path = ResolvedPath::of(spelling);
        globs.iter().any(|glob| glob.may_match(&path, true))
    };
    if may_match(&folded_text) || lenient_spelling(text).is_some_and(|text| may_match(&text)) {
        return Err(SAME_SPELLING);
    }
    Ok(false)
}

fn matches_segments(pattern: &[String], path: &[&str]) -> bool {
    matches_sequence(
        pattern.iter(),
        path.iter(),
        |segment| *segment == ANY_DEPTH,
        |segment, name| matches_name(segment, name),
    )
}

/// Whether servers agree on the names in a path. Some trim it, take its quotes off, expand its
/// wildcards, or read it as `~user/…`, `file:…`, `C:…` or Git's `HEAD:…`.
fn is_plain_path(text: &str) -> bool {
    let is_trimmed =
        |letter: char| letter.is_whitespace() || matches!(letter, '"' | '\'' | '\u{feff}');
    let first_segment = text.split('/').next().unwrap_or_default();
    let is_others_home =
        first_segment.starts_with('~') && first_segment != "~" && text.contains('/');
    !is_others_home
        && has_one_reading(text)
        && !text.starts_with(is_trimmed)
        && !text.ends_with(is_trimmed)
        && !text.contains(|letter: char| letter.is_control() || matches!(letter, '*' | '?'))
        && !first_segment.contains(':')
}

/// The text in folded case and composed form, without the invisible characters that HFS+ ignores.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_ignored = |letter| {
        matches!(
            letter,
            '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}'
        )
    };
    let visible = text.replace(is_ignored, "");
    composed(&fold(&composed(&visible))).into_owned()
}

/// The folded path that opens on a server that decodes escapes or runs on Windows, which ignores
/// the dots and spaces that end a name, and takes `name:stream` for a part of `name`.
fn lenient_spelling(text: &str) -> Option<String> {
    let is_affected = |name: &str| name.contains(['%', ':']) || name.ends_with(['.', ' ']);
    if !text.split('/').any(is_affected) {
        return None;
    }
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    let mut names = Vec::new();
    for segment in decoded.split('/') {
        let name = segment.split(':').next().unwrap_or_default();
        names.push(match name.trim_end_matches(' ') {
            ".." => "..",
            name => name.trim_end_matches(['.', ' ']),
        });
    }
    let root = if text.starts_with('/') { "" } else { "./" };
    Some(folded(&format!("{root}{}", names.join("/"))))
}

/// A path whose `.`, `..` and spare slashes are resolved by their spelling.
struct ResolvedPath<'a> {
    start: Start,
    segments: Vec<&'a str>,
}

impl<'a> ResolvedPath<'a> {
    fn of(text: &'a str) -> Self {
        let (mut start, rest) = match text.as_bytes().first() {
            Some(b'/') => (Start::Root, text),
            Some(b'~') => (Start::Anywhere, text.strip_prefix("~/").unwrap_or(text)),
            _ => (Start::WorkingFolder, text),
        };
        let mut segments = Vec::new();
        for segment in rest.split('/') {
            match segment {
                "" | "." => {}
                ".." => {
                    if segments.pop().is_none() && start == Start::WorkingFolder {
                        start = Start::Anywhere;
                    }
                }
                name => segments.push(name),
            }
        }
        Self { start, segments }
    }
}
