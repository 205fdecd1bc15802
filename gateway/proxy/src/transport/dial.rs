//! Opening a connection to an upstream, directly or through a proxy.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::HOST;
use mcp_pep_auth::outgoing::Proxy;
use mcp_pep_auth::tls::{ClientTls, HTTP1, HTTP2};
use mcp_pep_common::text::error_chain;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use url::{Host, Url};

use super::tunnel;
use crate::error::SetupError;
use crate::settings::HttpUpstream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For this long after a proxy has refused a tunnel for plain HTTP, it is not asked for another.
const TUNNEL_RETRY_DELAY: Duration = Duration::from_secs(60);

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// A plain socket, or one under layers of TLS and a tunnel.
pub(super) type Stream = Either<TcpStream, Box<dyn Duplex>>;

/// How requests are written on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    /// HTTP/1.1 to a proxy, which forwards each request.
    Forwarded,
    Http2,
}

/// Why a request got no response.
pub(super) enum Failure {
    /// The proxy answered with this status.
    ProxyRefused(StatusCode),
    Other(String),
}

/// A host that the gateway connects to: the server, or its proxy.
struct Peer {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Peer {
    fn new(url: &Url, tls: &ClientTls, protocols: &[&[u8]]) -> Result<Self, SetupError> {
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => url.host_str().unwrap_or_default().to_owned(),
        };
        let mut connector = None;
        if url.scheme() == "https" {
            let name = ServerName::try_from(host.clone())
                .map_err(|error| SetupError::ServerName(host.clone(), error))?;
            connector = Some((Arc::new(tls.config(protocols)?).into(), name));
        }
        Ok(Self {
            host,
            port: url.port_or_known_default().unwrap_or(80),
            tls: connector,
        })
    }

    fn host_and_port(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// Returns the stream, and whether TLS agreed on HTTP/2.
    async fn connect(&self) -> io::Result<(Stream, bool)> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        self.start_tls(Either::Left(socket)).await
    }

    /// Does nothing for a peer that speaks plain HTTP.
    async fn start_tls(&self, stream: Stream) -> io::Result<(Stream, bool)> {
        let Some((connector, name)) = &self.tls else {
            return Ok((stream, false));
        };
        let stream = connector.connect(name.clone(), stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok((Either::Right(Box::new(stream)), is_http2))
    }
}

pub(super) struct Dialer {
    server: Peer,
    proxy: Option<(Proxy, Peer)>,
    forces_http2: bool,
    /// A forwarding proxy speaks only plain HTTP/1.1, and replaces `Host`.
    can_be_forwarded: bool,
    tunnel_refused_at: Mutex<Option<Instant>>,
}

impl Dialer {
    pub(super) fn new(config: &HttpUpstream) -> Result<Self, SetupError> {
        let protocols: &[&[u8]] = match config.http2 {
            None => &[HTTP2, HTTP1],
            Some(true) => &[HTTP2],
            Some(false) => &[HTTP1],
        };
        let server = Peer::new(&config.url, &config.tls, protocols)?;
        let mut proxy = None;
        if let Some(chosen) = config.proxy.proxy_for(&config.url)? {
            let peer = Peer::new(chosen.address(), &config.tls, &[HTTP1])?;
            proxy = Some((chosen, peer));
        }
        let forces_http2 = config.http2 == Some(true);
        Ok(Self {
            can_be_forwarded: server.tls.is_none()
                && !forces_http2
                && !config.headers.contains_key(HOST),
            server,
            proxy,
            forces_http2,
            tunnel_refused_at: Mutex::default(),
        })
    }

    pub(super) fn proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().map(|(proxy, _)| proxy)
    }

    pub(super) async fn dial(&self) -> Result<(Stream, Protocol), Failure> {
        let connect = async {
            match &self.proxy {
                Some((proxy, peer)) => self.dial_through(proxy, peer).await,
                None => Ok(Ok(self.with_protocol(self.server.connect().await?))),
            }
        };
        let result = tokio::time::timeout(CONNECT_TIMEOUT, connect).await;
        match result.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(connected) => connected.map_err(Failure::ProxyRefused),
            Err(error) => Err(Failure::Other(match self.proxy() {
                Some(proxy) => proxy.describe_failure(&error),
                None => error_chain(&error),
            })),
        }
    }

    /// A tunnel comes first even for plain HTTP, since the proxy then neither buffers a stream nor
    /// closes the connection after each call. Many proxies allow tunnels only to port 443, though.
    async fn dial_through(
        &self,
        proxy: &Proxy,
        peer: &Peer,
    ) -> io::Result<Result<(Stream, Protocol), StatusCode>> {
        let refused_at = *self.tunnel_refused_at.lock();
        if refused_at.is_none_or(|time| time.elapsed() > TUNNEL_RETRY_DELAY) {
            let mut stream = BufReader::new(peer.connect().await?.0);
            let status = tunnel::open(&mut stream, proxy, &self.server.host_and_port()).await?;
            if status.is_success() {
                let stream = self
                    .server
                    .start_tls(Either::Right(Box::new(stream)))
                    .await?;
                return Ok(Ok(self.with_protocol(stream)));
            }
            let allows_no_tunnel = matches!(status.as_u16(), 400 | 403 | 405 | 501);
            if !(allows_no_tunnel && self.can_be_forwarded) {
                return Ok(Err(status));
            }
            *self.tunnel_refused_at.lock() = Some(Instant::now());
        }
        Ok(Ok((peer.connect().await?.0, Protocol::Forwarded)))
    }

    fn with_protocol(&self, (stream, agreed_on_http2): (Stream, bool)) -> (Stream, Protocol) {
        if agreed_on_http2 || self.forces_http2 {
            (stream, Protocol::Http2)
        } else {
            (stream, Protocol::Http1)
        }
    }
}
