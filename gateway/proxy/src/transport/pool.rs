//! The connections kept open to one upstream.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use mcp_pep_common::net::Socket;
use mcp_pep_common::text::error_chain;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::{Http1Connection, Http2Connection, HttpBody, PooledConnection};
use super::dial::{Dialer, Stream};
use super::driver::Driver;
use crate::error::SetupError;
use crate::settings::HttpUpstream;

/// This is under the 100 streams that HTTP/2 asks every server to allow, so that no call queues
/// behind streams.
const MAX_CALLS_PER_HTTP2_CONNECTION: usize = 64;
/// This much of an answer waits in memory while its client does not read.
const STREAM_WINDOW: u32 = 256 << 10;
/// Long reads make a large answer cheaper, but a client that does not read keeps several such buffers
/// in memory. So only this many connections get them, and the others read `SHORT_READ` at a time.
static LONG_READS: Semaphore = Semaphore::const_new(64);
const SHORT_READ: usize = 32 << 10;

type Io = TokioIo<Socket<Stream>>;

pub(super) struct Pool {
    dialer: Dialer,
    idle_timeout: Duration,
    connections: Mutex<Connections>,
}

/// The open connections, each with the time of its last use.
#[derive(Default)]
struct Connections {
    idle: Vec<(Box<Http1Connection>, Instant)>,
    shared: Vec<(Http2Connection, Instant)>,
    retired: bool,
}

impl Pool {
    pub(super) fn new(config: &HttpUpstream) -> Result<Self, SetupError> {
        Ok(Self {
            dialer: Dialer::new(config)?,
            idle_timeout: config.idle_timeout,
            connections: Mutex::default(),
        })
    }

    /// Sends one request. It is tried on another connection only if no byte of it was written.
    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: impl FnMut(bool) -> Request<Full<Bytes>>,
        sent: &mut bool,
    ) -> Result<Response<HttpBody>, String> {
        loop {
            let reused = self.take();
            let is_new = reused.is_none();
            let mut connection = match reused {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            *sent = true;
            let response = match &mut connection {
                PooledConnection::Http1(connection) => {
                    let mut response = pin!(connection.sender.try_send_request(request(false)));
                    poll_fn(|cx| connection.driver.poll(cx, response.as_mut())).await
                }
                PooledConnection::Http2(connection) => {
                    Box::pin(http2::SendRequest::clone(connection).try_send_request(request(true)))
                        .await
                }
            };
            match response {
                Ok(response) => {
                    return Ok(response.map(|body| HttpBody::new(body, connection, self.clone())));
                }
                Err(error) => {
                    *sent = error.message().is_none();
                    if *sent || is_new {
                        return Err(error_chain(error.error()));
                    }
                    if let PooledConnection::Http2(connection) = connection {
                        self.connections
                            .lock()
                            .shared
                            .retain(|(other, _)| !Arc::ptr_eq(other, &connection));
                    }
                }
            }
        }
    }

    fn take(&self) -> Option<PooledConnection> {
        let now = Instant::now();
        loop {
            let mut connections = self.connections.lock();
            let Some((mut connection, used)) = connections.idle.pop() else {
                let has_room = |(connection, used): &&mut (Http2Connection, Instant)| {
                    Arc::strong_count(connection) <= MAX_CALLS_PER_HTTP2_CONNECTION
                        && self.is_live(connection, *used, now)
                };
                let (connection, used) = connections.shared.iter_mut().find(has_room)?;
                *used = now;
                return Some(PooledConnection::Http2(connection.clone()));
            };
            drop(connections);
            if now.duration_since(used) < self.idle_timeout && connection.takes_a_request() {
                return Some(PooledConnection::Http1(connection));
            }
        }
    }

    fn is_live(&self, connection: &Http2Connection, used: Instant, now: Instant) -> bool {
        !connection.is_closed()
            && (Arc::strong_count(connection) > 1 || now.duration_since(used) < self.idle_timeout)
    }

    async fn connect(&self) -> Result<PooledConnection, String> {
        let (stream, is_http2) = self
            .dialer
            .dial()
            .await
            .map_err(|error| error_chain(&error))?;
        let socket = TokioIo::new(Socket::new(stream));
        if is_http2 {
            self.handshake_http2(socket).await
        } else {
            handshake_http1(socket).await
        }
    }

    async fn handshake_http2(&self, socket: Io) -> Result<PooledConnection, String> {
        // The connection's window has room for every stream's, so that a slow reader stalls only itself.
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(
                STREAM_WINDOW * (MAX_CALLS_PER_HTTP2_CONNECTION as u32 + 1),
            );
        let (sender, driver) = builder
            .handshake(socket)
            .await
            .map_err(|error| error_chain(&error))?;
        tokio::spawn(driver);
        let connection = Arc::new(sender);
        let mut connections = self.connections.lock();
        if !connections.retired {
            connections
                .shared
                .push((connection.clone(), Instant::now()));
        }
        Ok(PooledConnection::Http2(connection))
    }

    pub(super) fn give_back(&self, connection: PooledConnection) {
        if let PooledConnection::Http1(connection) = connection
            && !connection.driver.has_ended()
        {
            let now = Instant::now();
            let mut connections = self.connections.lock();
            if !connections.retired {
                connections.idle.push((connection, now));
            }
        }
    }

    pub(super) fn sweep(&self) {
        let now = Instant::now();
        let mut connections = self.connections.lock();
        connections
            .idle
            .retain(|(_, used)| now.duration_since(*used) < self.idle_timeout);
        connections
            .shared
            .retain(|(connection, used)| self.is_live(connection, *used, now));
    }

    pub(super) fn retire(&self) {
        *self.connections.lock() = Connections {
            retired: true,
            ..Connections::default()
        };
    }
}

async fn handshake_http1(socket: Io) -> Result<PooledConnection, String> {
    let mut builder = http1::Builder::new();
    let long_reads = LONG_READS.try_acquire().ok();
    if long_reads.is_none() {
        builder.max_buf_size(SHORT_READ);
    }
    let (sender, driver) = builder
        .handshake(socket)
        .await
        .map_err(|error| error_chain(&error))?;
    let connection = Http1Connection {
        sender,
        driver: Driver::new(driver),
        _long_reads: long_reads,
    };
    Ok(PooledConnection::Http1(Box::new(connection)))
}
