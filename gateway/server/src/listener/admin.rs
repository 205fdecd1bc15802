//! Health, readiness, status and metrics.

use std::convert::Infallible;
use std::sync::Arc;

use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use mcp_pep_common::net::{Body, json_response, response, text_response};
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpListener;

use super::connections::Connections;
use crate::gateway::Gateway;

/// Past this many connections, the oldest makes room for a new one.
const MAX_CONNECTIONS: usize = 16;

/// Answers the probes, which both listeners serve.
pub(crate) fn probe(gateway: &Gateway, path: &str) -> Option<Response<Body>> {
    match path {
        "/healthz" => Some(text_response(StatusCode::OK, "ok\n")),
        "/readyz" => Some(readiness(gateway)),
        _ => None,
    }
}

/// A server that is down leaves the gateway ready, since its other servers can still be called.
/// Anyone may ask, so the answer names no server.
fn readiness(gateway: &Gateway) -> Response<Body> {
    if let Some(reason) = gateway.not_ready_reason() {
        let text = format!("not ready: {reason}\n");
        return text_response(StatusCode::SERVICE_UNAVAILABLE, text);
    }
    let snapshot = gateway.snapshot.load();
    let down = snapshot
        .health()
        .filter(|(_, health)| health.reachability.is_down());
    let text = match down.count() {
        0 => "ok\n".to_owned(),
        count => format!("ok\nservers down: {count}\n"),
    };
    text_response(StatusCode::OK, text)
}

fn respond(gateway: &Gateway, request: &Request<Incoming>) -> Response<Body> {
    match request.uri().path() {
        "/metrics" => metrics(gateway),
        "/status" => {
            let parts = serde_json::to_string(&gateway.status());
            json_response(StatusCode::OK, parts.unwrap_or_default())
        }
        path => probe(gateway, path).unwrap_or_else(|| {
            let advice = "Try /healthz, /readyz, /status or /metrics.\n";
            text_response(StatusCode::NOT_FOUND, advice)
        }),
    }
}

fn metrics(gateway: &Gateway) -> Response<Body> {
    let metrics = &gateway.metrics;
    metrics
        .audit_healthy
        .set(gateway.services.trail.is_healthy().into());
    metrics
        .audit_head
        .set(gateway.services.trail.last_written_seq() as i64);
    metrics
        .ready
        .set(gateway.not_ready_reason().is_none().into());
    response(
        StatusCode::OK,
        HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
        metrics.render(gateway.snapshot.load().health()),
    )
}

pub(crate) async fn serve_admin(gateway: Arc<Gateway>, listener: TcpListener) {
    let connections = Connections::new(Gauge::default());
    loop {
        let (socket, peer) = super::accept(&listener).await;
        if connections.len() >= MAX_CONNECTIONS {
            connections.evict_one().await;
        }
        let gateway = gateway.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(&gateway, &request)))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        connections.serve(peer, async { drop(connection.await) });
    }
}
