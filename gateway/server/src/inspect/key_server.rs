//! Standing in for the gateway's key set while a command calls a server.

use std::convert::Infallible;
use std::sync::Arc;

use http::StatusCode;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::net::json_response;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::config::Config;

/// Serves the gateway's public keys, since a server that verifies the gateway's token will ask for
/// them. If the port is taken, a running gateway is there to answer.
pub(super) async fn publish_keys(config: &Config, keys: Arc<Keys>) -> Infallible {
    let listener = TcpListener::bind(config.startup.listen).await;
    while let Ok(listener) = &listener
        && let Ok((socket, _)) = listener.accept().await
    {
        let keys = keys.clone();
        let tls = config.tls.clone();
        tokio::spawn(async move {
            let socket = match tls {
                Some(tls) => Either::Left(TlsAcceptor::from(tls).accept(socket).await.ok()?),
                None => Either::Right(socket),
            };
            let service = service_fn(|request: http::Request<_>| {
                let status = if request.uri().path().ends_with("/jwks.json") {
                    StatusCode::OK
                } else {
                    StatusCode::SERVICE_UNAVAILABLE
                };
                std::future::ready(Ok::<_, Infallible>(json_response(status, keys.key_set())))
            });
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service)
                .await
                .ok()
        });
    }
    std::future::pending().await
}
