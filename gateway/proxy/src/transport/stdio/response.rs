//! The HTTP responses in which a stdio server's messages reach the rest of the gateway.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::net::JSON;
use mcp_pep_wire::skim::ResponseKind;

use super::body::StdioBody;
use crate::transport::ResponseBody;

/// The stateless revision gives some JSON-RPC errors an HTTP status of their own.
pub(crate) fn status_for(kind: ResponseKind, stateless: bool) -> StatusCode {
    match kind {
        ResponseKind::Error(-32601) if stateless => StatusCode::NOT_FOUND,
        ResponseKind::Error(-32022..=-32020) if stateless => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

fn http_response(
    status: StatusCode,
    content_type: Option<HeaderValue>,
    body: StdioBody,
) -> Response<ResponseBody> {
    let mut response = Response::new(ResponseBody::Stdio(body));
    *response.status_mut() = status;
    if let Some(content_type) = content_type {
        response.headers_mut().insert(CONTENT_TYPE, content_type);
    }
    response
}

pub(super) fn empty_response(status: StatusCode) -> Response<ResponseBody> {
    http_response(status, None, StdioBody::complete(None))
}

pub(in crate::transport) fn json_response(
    status: StatusCode,
    body: StdioBody,
) -> Response<ResponseBody> {
    http_response(status, Some(JSON.clone()), body)
}

pub(super) fn stream_response(body: StdioBody) -> Response<ResponseBody> {
    let content_type = HeaderValue::from_static("text/event-stream");
    http_response(StatusCode::OK, Some(content_type), body)
}

pub(super) fn error_response(status: StatusCode, message: &str) -> Response<ResponseBody> {
    let error =
        format!(r#"{{"jsonrpc":"2.0","id":null,"error":{{"code":-32600,"message":"{message}"}}}}"#);
    json_response(status, StdioBody::complete(Some(error.into())))
}
