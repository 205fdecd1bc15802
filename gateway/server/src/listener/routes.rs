//! Routing a request to the public listener by its path.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::header::{CACHE_CONTROL, ORIGIN};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use mcp_pep_common::net::{Body, OpenRequest, Peer, json_response, text_response};
use mcp_pep_proxy::RequestContext;

use super::cors::{self, preflight};
use super::probe;
use crate::gateway::{Gateway, Resource};

type ResponseFuture = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

/// Routes one request. The future is boxed, or hyper would keep room for the largest of these
/// futures for as long as a connection lasts.
pub(crate) fn respond(
    gateway: &Arc<Gateway>,
    peer: &Arc<Peer>,
    request: Request<Incoming>,
) -> ResponseFuture {
    let open_request = OpenRequest::new(peer.clone());
    if request.version() == Version::HTTP_10 {
        peer.note_http10();
    }
    let resource = gateway.snapshot.load().resource_at(request.uri().path());
    let any_origin = || Some(HeaderValue::from_static("*"));
    let (response, origin) = match resource {
        Some(Resource::Endpoint(endpoint)) => {
            let headers = request.headers();
            let origin = headers
                .get(ORIGIN)
                .filter(|_| endpoint.common.allows_origin(headers))
                .cloned();
            let is_preflight = origin.is_some() && request.method() == Method::OPTIONS;
            if !is_preflight {
                let is_aggregate = endpoint.is_aggregate();
                let context = RequestContext::new(gateway.proxy.clone(), endpoint, peer.clone());
                let finish = move |response| finish(response, origin, open_request);
                if is_aggregate {
                    return Box::pin(mcp_pep_proxy::serve_aggregate(context, request).map(finish));
                }
                return Box::pin(mcp_pep_proxy::serve(context, request).map(finish));
            }
            (preflight(headers), origin)
        }
        Some(Resource::Console(console, path)) => {
            let response = mcp_pep_console::respond(
                gateway.console_services.clone(),
                console,
                peer.clone(),
                path,
                request,
            );
            return Box::pin(async move { finish(response.await, None, open_request) });
        }
        // These take no cookie, so a client in any web page may call them.
        Some(Resource::OAuth(..)) if request.method() == Method::OPTIONS => {
            (preflight(request.headers()), any_origin())
        }
        Some(Resource::OAuth(console, endpoint)) => {
            let services = gateway.console_services.clone();
            let response = mcp_pep_console::respond_to_client(
                services,
                console,
                peer.clone(),
                endpoint,
                request,
            );
            return Box::pin(async move { finish(response.await, any_origin(), open_request) });
        }
        Some(Resource::KeySet) => (
            document(&request, gateway.services.keys.key_set().into()),
            any_origin(),
        ),
        Some(Resource::Document(json)) => (document(&request, json), any_origin()),
        Some(Resource::Discovery(discovery)) => (
            document(&request, discovery.document().into()),
            any_origin(),
        ),
        None if request.uri().path().contains("/.well-known/") => {
            (no_document(&request), any_origin())
        }
        None => {
            let not_found =
                || text_response(StatusCode::NOT_FOUND, "No MCP server is at this path.\n");
            (
                probe(gateway, request.uri().path()).unwrap_or_else(not_found),
                None,
            )
        }
    };
    Box::pin(std::future::ready(finish(response, origin, open_request)))
}

/// Lets pages from `origin` read the response, and keeps the request open until its body is sent.
fn finish(
    mut response: Response<Body>,
    origin: Option<HeaderValue>,
    open_request: OpenRequest,
) -> Result<Response<Body>, Infallible> {
    if let Some(origin) = origin {
        cors::allow_origin(response.headers_mut(), origin);
    }
    response.body_mut().open_request = Some(open_request);
    Ok(response)
}

fn document(request: &Request<Incoming>, json: bytes::Bytes) -> Response<Body> {
    match *request.method() {
        Method::OPTIONS => preflight(request.headers()),
        Method::GET | Method::HEAD => {
            let mut response = json_response(StatusCode::OK, json);
            response
                .headers_mut()
                .insert(CACHE_CONTROL, HeaderValue::from_static("max-age=60"));
            response
        }
        _ => text_response(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n"),
    }
}

/// A client in a browser tries several addresses, and must be able to read each 404.
fn no_document(request: &Request<Incoming>) -> Response<Body> {
    if request.method() == Method::OPTIONS {
        return preflight(request.headers());
    }
    text_response(
        StatusCode::NOT_FOUND,
        "No document is at this path. A server's 401 has the address of its metadata.\n",
    )
}
