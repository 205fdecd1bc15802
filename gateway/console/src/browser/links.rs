//! The paths of pages, with their queries. Each is relative to the console's URL.

use url::form_urlencoded::Serializer;

use super::form::Form;
use crate::operator::Search;

/// Encodes a query, and leaves out the parameters that are empty.
pub(super) fn query<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    Serializer::new(String::new()).extend_pairs(given).finish()
}

pub(super) fn with_query<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let query = query(parameters);
    if query.is_empty() {
        return path.to_owned();
    }
    format!("{path}?{query}")
}

/// Returns the query of `search` from `start` on, or from its beginning if `start` is empty.
pub(super) fn search_query(search: &Search, start: &str) -> String {
    query([
        ("q", search.words.as_str()),
        ("decision", &search.decision),
        ("since", &search.since),
        ("until", &search.until),
        ("start", start),
    ])
}

/// Returns the path of the page of blocks, with its form filled in as `form` was.
pub(super) fn block_form_path(form: &Form) -> String {
    let kind = if form.text("kind") == "user" {
        "user"
    } else {
        "agent"
    };
    with_query(
        "/blocks",
        [
            (kind, form.text("name").trim()),
            ("issuer", form.text("issuer")),
        ],
    )
}

pub(super) fn is_request_id(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
