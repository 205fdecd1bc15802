//! The CORS headers that let a client in a web page call the gateway.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN,
    VARY,
};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mcp_pep_common::net::Body;

pub(super) fn allow_origin(response_headers: &mut HeaderMap, origin: HeaderValue) {
    let exposed = HeaderValue::from_static(
        "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After",
    );
    let headers = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
        (VARY, ORIGIN.into()),
    ];
    response_headers.extend(headers);
}

pub(super) fn preflight(request_headers: &HeaderMap) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(
        ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("POST, GET, DELETE"),
    );
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    // `Mcp-Param-*` has no fixed list. Which headers go upstream is decided elsewhere.
    let default_headers = HeaderValue::from_static(
        "Authorization, Content-Type, Mcp-Session-Id, MCP-Protocol-Version, Mcp-Method, Mcp-Name, Last-Event-ID",
    );
    headers.insert(
        ACCESS_CONTROL_ALLOW_HEADERS,
        request_headers
            .get(ACCESS_CONTROL_REQUEST_HEADERS)
            .cloned()
            .unwrap_or(default_headers),
    );
    response
}
