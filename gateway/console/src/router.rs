//! Handing a request to the API or to the pages.

use std::error::Error;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Bytes;
use mcp_pep_common::net::{Body, Peer, text_response};

use crate::body::RequestBody;
use crate::instance::Console;
use crate::settings::ConsoleServices;
use crate::{api, browser};

/// Answers one request to the console. `path` is what follows `/console`.
pub async fn respond<B>(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    peer: Arc<Peer>,
    path: String,
    request: Request<B>,
) -> Response<Body>
where
    B: hyper::body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<Box<dyn Error + Send + Sync>>,
{
    let mut request = request.map(RequestBody::new);
    request.extensions_mut().insert(peer);
    let is_change = request.method() == Method::POST;
    let handler = route(services, console, path, request);
    if !is_change {
        return handler.await;
    }
    // On a task of its own, a change is finished and recorded even if its client hangs up.
    match tokio::spawn(handler).await {
        Ok(response) => response,
        Err(_) => text_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "The gateway is stopping.\n",
        ),
    }
}

async fn route(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    path: String,
    request: Request<RequestBody>,
) -> Response<Body> {
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    match segments.as_slice() {
        ["api", rest @ ..] => api::respond(services, console, rest, request).await,
        page => browser::respond(services, console, page, request).await,
    }
}
