//! How a pattern meets a URI with an encoded `/`, as in `repo://app/branch/feature%2Fx`.

use std::ops::Range;

use mcp_pep_wire::case::fold;

use super::syntax::Part;
use super::uri::{ENCODED_SLASH, decode_slashes, is_dot_segment};

/// Whether an allow admits the encoded slashes of a URI that it matches. Each must be spelled out in
/// the pattern, or stand between names in a variable. A `*` admits none.
pub(super) fn are_admitted(parts: &[Part], uri: &str, variables: &[Range<usize>]) -> bool {
    let count = |text: &str| text.matches(ENCODED_SLASH).count();
    let mut admitted = 0;
    for part in parts {
        if let Part::Literal(text) = part {
            admitted += count(text);
        }
    }
    for span in variables {
        let value = uri.get(span.clone()).unwrap_or_default();
        if is_relative_path(value) {
            admitted += count(value);
        }
    }
    admitted == count(uri)
}

/// Whether a server that joins this value to a folder stays below that folder.
fn is_relative_path(value: &str) -> bool {
    let path = value.replace(ENCODED_SLASH, "/");
    let first = path.split('/').next().unwrap_or_default().trim();
    let starts_elsewhere = first.starts_with('~') || first.ends_with(':');
    let is_name = |segment: &str| !segment.trim().is_empty() && !is_dot_segment(segment);
    !starts_elsewhere && path.split('/').all(is_name)
}

/// Returns the pattern in folded case with its encoded slashes made plain, if it has any before its
/// query. A deny of `feature%2Fx` is also about `feature/x`.
pub(super) fn folded_with_plain_slashes(parts: &[Part]) -> Option<Vec<Part>> {
    let mut plain_parts = Vec::new();
    let mut is_in_query = false;
    let mut has_changed = false;
    for part in parts {
        let Part::Literal(text) = part else {
            plain_parts.push(part.clone());
            continue;
        };
        let plain = if is_in_query {
            text.clone()
        } else {
            decode_slashes(text)
        };
        has_changed |= plain != *text;
        is_in_query |= text.contains(['?', '#']);
        plain_parts.push(Part::Literal(fold(&plain).into_owned()));
    }
    has_changed.then_some(plain_parts)
}
