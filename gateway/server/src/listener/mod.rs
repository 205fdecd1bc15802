//! Accepting connections, and making room for them.

mod admin;
mod connections;
mod cors;
mod half_close;
mod routes;
mod serve;

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::tls::describe_certificate;
use mcp_pep_common::net::Peer;
use mcp_pep_proxy::settings::Limits;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::gateway::Gateway;
use connections::{Connections, MIN_IDLE_SHARE};
use serve::{CLOSE_TIMEOUT, serve_connection};

pub(crate) use admin::{probe, serve_admin};

const OVERLOADED_RESPONSE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\ncontent-length: 44\r\n\r\nThe gateway is at its limit of connections.\n";
/// Past this many rejections at once, a connection for which there is no room is closed without a response.
const MAX_PENDING_REJECTIONS: usize = 8;

async fn accept(listener: &TcpListener) -> (TcpStream, Arc<Peer>) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => return (socket, Peer::new(address)),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

pub(crate) async fn serve_public(gateway: Arc<Gateway>, listener: TcpListener) {
    let connections = Connections::new(gateway.metrics.connections.clone());
    let pending_rejections = Arc::new(Semaphore::new(MAX_PENDING_REJECTIONS));
    loop {
        let (socket, peer) = accept(&listener).await;
        let (limits, tls) = {
            let snapshot = gateway.snapshot.load();
            (snapshot.common.limits, snapshot.tls.clone())
        };
        let idle_share = limits
            .calls_per_caller
            .saturating_mul(2)
            .max(MIN_IDLE_SHARE);
        gateway
            .metrics
            .evicted_connections
            .inc_by(connections.trim(idle_share));
        let limit = limits.connections;
        if connections.len() >= limit {
            if !connections.evict_one().await {
                gateway.metrics.refused_connections.inc();
                tracing::warn!(
                    limit,
                    "the limit of connections is reached, and a new one was refused"
                );
                if tls.is_none()
                    && let Ok(permit) = pending_rejections.clone().try_acquire_owned()
                {
                    tokio::spawn(async move {
                        timeout(CLOSE_TIMEOUT, reject_connection(socket)).await.ok();
                        drop(permit);
                    });
                }
                continue;
            }
            gateway.metrics.evicted_connections.inc();
            tracing::warn!(
                limit,
                "the limit of connections is reached, and an unused one was closed to make room"
            );
        }
        connections.serve(
            peer.clone(),
            serve_client(gateway.clone(), socket, peer, tls, limits),
        );
    }
}

async fn serve_client(
    gateway: Arc<Gateway>,
    socket: TcpStream,
    peer: Arc<Peer>,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
) {
    socket.set_nodelay(true).ok();
    // Each branch is boxed, or every connection's task would have room for a TLS stream.
    match tls {
        None => Box::pin(serve_connection(&gateway, socket, peer, limits)).await,
        Some(tls) => Box::pin(serve_tls(&gateway, socket, peer, tls, limits)).await,
    }
}

async fn serve_tls(
    gateway: &Arc<Gateway>,
    socket: TcpStream,
    peer: Arc<Peer>,
    tls: Arc<rustls::ServerConfig>,
    limits: Limits,
) {
    let handshake = timeout(limits.header_timeout, TlsAcceptor::from(tls).accept(socket));
    let Ok(Ok(stream)) = Box::pin(handshake).await else {
        return;
    };
    let (_, session) = stream.get_ref();
    if let Some([certificate, ..]) = session.peer_certificates() {
        peer.set_certificate(describe_certificate(certificate));
    }
    Box::pin(serve_connection(gateway, stream, peer, limits)).await;
}

async fn reject_connection(mut socket: TcpStream) -> std::io::Result<u64> {
    socket.write_all(OVERLOADED_RESPONSE).await?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
