//! Whether a relative path may match a rule once a server resolves it from its working folder.

use regex::Regex;

use super::file_path::{MAX_PATH_BYTES, first_segment};

/// Where a rule's text must stand in a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    Whole,
    Start,
    End,
    Anywhere,
}

/// A string that a server may resolve from a folder that the gateway does not know, without the
/// `./`, `../` and `~/` at its start.
#[derive(Clone, Copy)]
pub(super) struct RelativePath<'a>(&'a str);

impl<'a> RelativePath<'a> {
    pub(super) fn of(mut text: &'a str) -> Option<Self> {
        if text.starts_with('/') {
            return None;
        }
        let starts = ["./", "../", "~/"];
        while let Some(rest) = starts.iter().find_map(|start| text.strip_prefix(start)) {
            text = rest;
        }
        Some(Self(text))
    }

    /// Whether it may have `operand` at `position` once it is resolved, as `.env` may end in
    /// `/.env`.
    pub(super) fn may_match(self, operand: &str, position: Position) -> bool {
        if !is_rooted(operand) {
            return false;
        }
        let may_continue = matches!(position, Position::Start | Position::Anywhere);
        for (at, _) in operand.match_indices('/') {
            let tail = operand.get(at + 1..).unwrap_or_default();
            if !tail.is_empty()
                && let Some(rest) = self.0.strip_prefix(tail)
                && (rest.is_empty()
                    || (may_continue && (tail.ends_with('/') || rest.starts_with('/'))))
            {
                return true;
            }
            // These operands name no folder to start from, so all of the operand must be in the
            // path.
            if matches!(position, Position::End | Position::Anywhere) {
                break;
            }
        }
        false
    }

    /// Whether it may match once it is resolved from one of the folders that the expression spells
    /// out.
    pub(super) fn may_match_regex(self, regex: &Regex) -> bool {
        let Some((_, after_root)) = regex.as_str().split_once('/') else {
            return false;
        };
        if self.0.len() > MAX_PATH_BYTES || first_segment(self.0).contains(char::is_whitespace) {
            return false;
        }
        // Where any name would match, as in `.*/.*`, the path itself has no part in that.
        let matches_from = |folder: &str| {
            regex.is_match(&[folder, self.0].concat()) && !regex.is_match(&[folder, "\0"].concat())
        };
        let mut folder = String::from("/");
        for segment in after_root.split('/') {
            if matches_from(&folder) {
                return true;
            }
            folder.extend([&segment.replace('\\', ""), "/"]);
        }
        false
    }
}

/// Whether an operand is a path that starts at some folder. The limit on its length also bounds
/// the work of comparing two arguments.
pub(super) fn is_rooted(operand: &str) -> bool {
    operand.len() <= MAX_PATH_BYTES
        && ["/", "./", "~/"]
            .iter()
            .any(|root| operand.starts_with(root))
}
