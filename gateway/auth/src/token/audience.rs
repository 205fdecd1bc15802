//! Comparing the audiences in a token with the gateway's own.

use mcp_pep_wire::json::Value;

/// Whether an `aud` claim, which is one string or a list, names one of `audiences`.
pub(super) fn matches_audience(claim: Option<Value<'_>>, audiences: &[String]) -> bool {
    let Some(claim) = claim else { return false };
    let is_ours = |value: Value<'_>| match value.text() {
        Some(actual) => audiences.iter().any(|ours| same_audience(ours, &actual)),
        None => false,
    };
    is_ours(claim) || claim.elements().any(is_ours)
}

/// Whether two audiences are equal. In URLs, the case of the scheme and host is ignored, and so is
/// a final slash, which clients add or drop.
pub fn same_audience(ours: &str, actual: &str) -> bool {
    if let Some((our_origin, our_path)) = split_url(ours)
        && let Some((origin, path)) = split_url(actual)
    {
        return our_origin.eq_ignore_ascii_case(origin) && our_path == path;
    }
    ours == actual
}

/// Splits a URL into its origin and the rest, without a final slash.
fn split_url(url: &str) -> Option<(&str, &str)> {
    let url = url.strip_suffix('/').unwrap_or(url);
    let (_, after_scheme) = url.split_once("://")?;
    let path_length = match after_scheme.find('/') {
        Some(path_start) => after_scheme.len() - path_start,
        None => 0,
    };
    url.split_at_checked(url.len() - path_length)
}
