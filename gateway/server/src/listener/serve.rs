//! One client's connection, from its first byte to its close.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use mcp_pep_common::net::{Peer, Socket};
use mcp_pep_proxy::Phase;
use mcp_pep_proxy::settings::Limits;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::half_close::{HalfClose, Transport};
use super::routes::respond;
use crate::gateway::Gateway;

pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const STREAMS_PER_CONNECTION: u32 = 1000;
/// This much of an answer waits in memory for an HTTP/2 client that does not read.
const STREAM_SEND_BUFFER: usize = 64 << 10;
/// HTTP/2 opens with this method, which HTTP/1 may not use.
const HTTP2_PREFACE: &[u8; 4] = b"PRI ";
/// hyper refuses a smaller buffer for HTTP/1.
const MIN_READ_BUFFER: usize = 8192;
/// A body that comes in one read needs no joining, but its connection then keeps a buffer of that size.
const LARGE_READ_BUFFER: usize = 400 << 10;
/// A connection gets the large buffer only if it starts as one of at most this many.
const MAX_CONNECTIONS_WITH_LARGE_BUFFER: i64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ShutdownReason {
    Draining,
    Idle,
}

pub(super) async fn serve_connection(
    gateway: &Arc<Gateway>,
    stream: impl Transport,
    peer: Arc<Peer>,
    limits: Limits,
) {
    let mut socket = Socket::new(stream);
    let mut shutdown_reason = watch_for_shutdown(gateway, peer.clone(), &limits);
    let preface = tokio::select! {
        biased;
        preface = socket.begins_with(HTTP2_PREFACE) => preface.ok(),
        _ = &mut shutdown_reason => None,
    };
    let Some(is_http2) = preface else { return };
    let service_gateway = gateway.clone();
    let service_peer = peer.clone();
    let service = service_fn(move |request| respond(&service_gateway, &service_peer, request));
    let serving: Pin<Box<dyn Future<Output = ()> + Send>> = if is_http2 {
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_send_buf_size(STREAM_SEND_BUFFER)
            .max_header_list_size(u32::try_from(limits.header_size).unwrap_or(u32::MAX))
            .serve_connection(TokioIo::new(socket), service);
        Box::pin(serve_until_closed(
            gateway,
            &peer,
            Box::pin(connection),
            http2::Connection::graceful_shutdown,
            shutdown_reason,
        ))
    } else {
        let header_size = limits.header_size.max(MIN_READ_BUFFER);
        let has_large_buffer =
            gateway.metrics.connections.get() <= MAX_CONNECTIONS_WITH_LARGE_BUFFER;
        let connection = http1::Builder::new()
            .header_read_timeout(None)
            .max_header_size(header_size)
            .max_buf_size(if has_large_buffer {
                header_size.max(LARGE_READ_BUFFER)
            } else {
                header_size
            })
            .serve_connection(TokioIo::new(HalfClose::new(socket, peer.clone())), service);
        Box::pin(serve_until_closed(
            gateway,
            &peer,
            Box::pin(connection),
            http1::Connection::graceful_shutdown,
            shutdown_reason,
        ))
    };
    serving.await;
}

/// Tells a connection when to shut down. The waiting is done by a task of its own, so that a busy
/// connection polls only the channel.
fn watch_for_shutdown(
    gateway: &Gateway,
    peer: Arc<Peer>,
    limits: &Limits,
) -> oneshot::Receiver<ShutdownReason> {
    let (mut sender, receiver) = oneshot::channel();
    let mut phase = gateway.services.phase.subscribe();
    let header_timeout = limits.header_timeout;
    let idle_timeout = limits.idle_timeout;
    tokio::spawn(async move {
        let shutdown_reason = tokio::select! {
            () = sender.closed() => return,
            _ = phase.wait_for(|phase| *phase != Phase::Serving) => ShutdownReason::Draining,
            () = peer.until_idle(header_timeout, idle_timeout) => ShutdownReason::Idle,
        };
        sender.send(shutdown_reason).ok();
    });
    receiver
}

/// Serves `connection` until it ends, or until it is told to shut down and its time for that is over.
async fn serve_until_closed<C: Future>(
    gateway: &Gateway,
    peer: &Peer,
    mut connection: Pin<Box<C>>,
    shut_down: fn(Pin<&mut C>),
    shutdown_reason: oneshot::Receiver<ShutdownReason>,
) {
    let is_draining = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        shutdown_reason = shutdown_reason => shutdown_reason == Ok(ShutdownReason::Draining),
    };
    shut_down(connection.as_mut());
    let mut phase = gateway.services.phase.subscribe();
    tokio::select! {
        _ = connection => {}
        _ = phase.wait_for(|phase| *phase == Phase::Stopped) => {}
        () = wait_for_close_deadline(peer, is_draining) => {}
    }
}

/// Waits for as long as a closing connection may stay open. While the gateway drains, that lasts
/// until the connection's requests have finished.
async fn wait_for_close_deadline(peer: &Peer, is_draining: bool) {
    sleep(CLOSE_TIMEOUT).await;
    if is_draining {
        peer.finished().await;
    }
}
