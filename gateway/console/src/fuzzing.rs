//! The private parsers of cookies and searches, as `tests/fuzz` calls them.

use http::HeaderMap;
use mcp_pep_audit::reader::Prefilter;
use mcp_pep_audit::record::Decision;

use crate::browser;
use crate::operator::Search;

/// Returns the names, without their prefix, and the values of a request's cookies.
pub fn request_cookies<'a>(headers: &'a HeaderMap, name_prefix: &str) -> Vec<(&'a str, &'a str)> {
    browser::request_cookies(headers, name_prefix)
}

/// If a search for `typed` matches `decision`, returns that search's prefilter.
pub fn prefilter_if_matched(typed: &str, decision: &Decision) -> Option<Prefilter> {
    let search = Search {
        words: typed.to_owned(),
        ..Search::default()
    };
    let words = search.split_words().ok()?;
    let mut prefilter = Prefilter::of_types(&["decision"]);
    words.narrow(&mut prefilter);
    words.match_decision(decision).then_some(prefilter)
}
