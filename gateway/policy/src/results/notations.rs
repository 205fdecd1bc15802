//! Finding a key where no edit can follow it: in a string that is not JSON, or in a table's header.

use std::collections::HashSet;

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{Kind, Value};

use crate::redact::embedded_json;

/// The words that `text` uses as keys, as Python, CSV or Markdown would write them.
pub(super) fn keys_in_text(text: &str) -> impl Iterator<Item = &str> {
    quoted_keys(text).chain(header_cells(text))
}

/// Each word that stands in quotes before a colon.
fn quoted_keys(text: &str) -> impl Iterator<Item = &str> {
    const QUOTES: [char; 2] = ['"', '\''];
    let before_colons = text
        .split_inclusive(':')
        .filter_map(|part| part.strip_suffix(':'));
    before_colons.filter_map(|part| {
        let (_, key) = part.trim_end().strip_suffix(QUOTES)?.rsplit_once(QUOTES)?;
        Some(key.trim_end_matches('\\'))
    })
}

/// The cells of the first line, if that has several and more lines follow.
fn header_cells(text: &str) -> impl Iterator<Item = &str> {
    const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
    let header = match text.trim_start().split_once('\n') {
        Some((line, _)) if line.contains(SEPARATORS) => line,
        _ => "",
    };
    header
        .split(SEPARATORS)
        .map(|cell| cell.trim().trim_matches('"'))
        .filter(|cell| !cell.is_empty())
}

/// Whether `value` has a header with the column `name`, for rows of one of these lengths. A header
/// is a list of names, or of objects that each have a `name`.
pub(super) fn has_column(
    value: Value<'_>,
    name: &str,
    row_lengths: &HashSet<usize>,
    depth: usize,
) -> bool {
    let is_column = |element: Value<'_>| {
        let text = element.get("name").unwrap_or(element).text();
        text.is_some_and(|text| eq_ignore_case(&text, name))
    };
    let search = |inner: Value<'_>| has_column(inner, name, row_lengths, depth + 1);
    match value.kind() {
        Kind::Array => {
            let fits_rows = row_lengths.contains(&value.elements().count());
            (fits_rows && value.elements().any(is_column)) || value.elements().any(search)
        }
        Kind::Object => value.members().any(|(_, member)| search(member)),
        Kind::String => {
            let text = value.text_lossy().unwrap_or_default();
            embedded_json(&text, depth).is_some_and(|(document, depth)| {
                has_column(document.root(), name, row_lengths, depth)
            })
        }
        Kind::Null | Kind::Bool | Kind::Number => false,
    }
}
