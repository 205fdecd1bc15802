//! Accepting connections, and turning away the ones that are too many.

mod admin;
mod conversation;
mod peer;

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub(crate) use admin::{probe, serve_admin};
use conversation::{CLOSING_TIME, converse};
pub(crate) use peer::{Busy, Peer};

use crate::gateway::Gateway;

const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\ncontent-length: 44\r\n\r\nThe gateway is at its limit of connections.\n";

async fn accept(listener: &TcpListener) -> (TcpStream, std::net::SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// `most_connections` is what the process's limit on open files has room for.
pub(crate) async fn serve_public(gateway: Arc<Gateway>, listener: TcpListener, most_connections: usize) {
    loop {
        let (socket, address) = accept(&listener).await;
        let snapshot = gateway.snapshot.load();
        let (limits, tls) = (snapshot.common.limits, snapshot.tls.clone());
        let open = gateway.metrics.connections.inc() as usize;
        let is_full = open >= limits.connections.min(most_connections);
        let gateway = gateway.clone();
        tokio::spawn(async move {
            socket.set_nodelay(true).ok();
            match tls {
                None if is_full => _ = timeout(CLOSING_TIME, turn_away(socket)).await,
                None => Box::pin(converse(&gateway, socket, Peer::new(address, None), limits)).await,
                Some(_) if is_full => {}
                Some(tls) => {
                    if let Ok(Ok(socket)) =
                        Box::pin(timeout(limits.header_timeout, TlsAcceptor::from(tls).accept(socket))).await
                    {
                        let certificate = socket.get_ref().1.peer_certificates().and_then(<[_]>::first);
                        let peer = Peer::new(address, certificate);
                        Box::pin(converse(&gateway, socket, peer, limits)).await;
                    }
                }
            }
            gateway.metrics.connections.dec();
        });
    }
}

async fn turn_away(mut socket: TcpStream) -> std::io::Result<u64> {
    socket.write_all(FULL).await?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
