//! The API's responses, and their headers.

use http::header::{CACHE_CONTROL, LINK, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use mcp_pep_common::net::{Body, json_response};
use serde::Serialize;
use serde_json::json;

use super::request::ApiRequest;
use crate::error::ConsoleError;
use crate::operator::Paged;

static TOTAL_COUNT: HeaderName = HeaderName::from_static("x-total-count");

pub(super) fn ok(view: &impl Serialize) -> Response<Body> {
    let json = serde_json::to_string(view).unwrap_or_default();
    json_response(StatusCode::OK, json)
}

/// Returns a page of a list, with a `Link` header that leads to the next one.
pub(super) fn page(page: &Paged<impl Serialize>, request: &ApiRequest) -> Response<Body> {
    let mut response = ok(&page.items);
    if let Some(next) = &page.next {
        let link = format!("<?{}>; rel=\"next\"", request.query_from(next));
        if let Ok(link) = HeaderValue::try_from(link) {
            response.headers_mut().insert(LINK, link);
        }
    }
    response
}

pub(super) fn error(error: &ConsoleError) -> Response<Body> {
    let json = json!({ "error": error.message }).to_string();
    json_response(error.status, json)
}

pub(super) fn with_total_count(mut response: Response<Body>, count: usize) -> Response<Body> {
    response.headers_mut().insert(&TOTAL_COUNT, count.into());
    response
}

/// Forbids caching, and adds the challenge that a 401 needs.
pub(super) fn with_standard_headers(mut response: Response<Body>) -> Response<Body> {
    let no_store = HeaderValue::from_static("no-store");
    response.headers_mut().insert(CACHE_CONTROL, no_store);
    if response.status() == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Bearer");
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
