//! Handing a request to the API or to the pages.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use mcp_pep_common::net::{Body, Peer, text_response};

use crate::instance::Console;
use crate::settings::ConsoleServices;
use crate::{api, browser};

/// `path` is what follows `/console`.
pub async fn respond(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    peer: Arc<Peer>,
    path: String,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let is_change = request.method() == Method::POST;
    request.extensions_mut().insert(peer);
    let handler = async move {
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        match segments.as_slice() {
            ["api", rest @ ..] => api::respond(services, console, rest, request).await,
            page => browser::respond(services, console, page, request).await,
        }
    };
    if !is_change {
        return handler.await;
    }
    // On a task of its own, a change is finished and recorded even if its client hangs up.
    let stopped = |_| {
        text_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "The gateway is stopping.\n",
        )
    };
    tokio::spawn(handler).await.unwrap_or_else(stopped)
}
