//! Opening a connection to an upstream.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::tls::{HTTP1, HTTP2};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use url::Host;

use crate::error::SetupError;
use crate::settings::HttpUpstream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Stream = Either<TcpStream, Box<tokio_rustls::client::TlsStream<TcpStream>>>;

pub(super) struct Dialer {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    http2: bool,
}

impl Dialer {
    pub(super) fn new(config: &HttpUpstream) -> Result<Self, SetupError> {
        let host = match config.url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => config.url.host_str().unwrap_or_default().to_owned(),
        };
        let protocols: &[&[u8]] = match config.http2 {
            None => &[HTTP2, HTTP1],
            Some(true) => &[HTTP2],
            Some(false) => &[HTTP1],
        };
        let mut tls = None;
        if config.url.scheme() == "https" {
            let name = ServerName::try_from(host.clone())
                .map_err(|error| SetupError::ServerName(host.clone(), error))?;
            tls = Some((Arc::new(config.tls.config(protocols)?).into(), name));
        }
        Ok(Self {
            port: config.url.port_or_known_default().unwrap_or(80),
            http2: config.http2 == Some(true),
            host,
            tls,
        })
    }

    /// Returns the stream, and whether it speaks HTTP/2.
    pub(super) async fn dial(&self) -> io::Result<(Stream, bool)> {
        let connect = async {
            let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            socket.set_nodelay(true)?;
            let Some((connector, name)) = &self.tls else {
                return Ok((Either::Left(socket), self.http2));
            };
            let socket = connector.connect(name.clone(), socket).await?;
            let http2 = self.http2 || socket.get_ref().1.alpn_protocol() == Some(HTTP2);
            Ok((Either::Right(Box::new(socket)), http2))
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
    }
}
