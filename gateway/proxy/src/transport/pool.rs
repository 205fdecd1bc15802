//! The connections kept open to one upstream.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcp_pep_common::net::Socket;
use mcp_pep_common::text::error_chain;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::{Http1Connection, HttpBody, PooledConnection};
use super::dial::{Dialer, Failure, Protocol, Stream};
use super::driver::Driver;
use super::http2::{self, Http2Connection, MAX_CALLS_PER_CONNECTION, SendError};
use crate::error::SetupError;
use crate::settings::HttpUpstream;

/// How often a call is sent on HTTP/2 connections that do not process it.
const MAX_HTTP2_ATTEMPTS: u32 = 6;
/// A call that was turned away twice waits this long, times the number of its attempts.
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// Long reads make a large answer cheaper, but a client that does not read keeps several such buffers
/// in memory. So only this many connections get them, and the others read `SHORT_READ` at a time.
static LONG_READS: Semaphore = Semaphore::const_new(64);
const SHORT_READ: usize = 32 << 10;

type Io = TokioIo<Socket<Stream>>;

pub(super) struct Pool {
    pub(super) dialer: Dialer,
    idle_timeout: Duration,
    ping_interval: Duration,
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
            ping_interval: config.ping_interval,
            connections: Mutex::default(),
        })
    }

    /// Sends one request. It is tried on another connection only if no byte of it was written, or
    /// if the server has said that it did not process it.
    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: impl FnMut(Protocol) -> Request<Bytes>,
        sent: &mut bool,
    ) -> Result<Response<HttpBody>, Failure> {
        let mut http2_attempts = 0;
        loop {
            // Any shared connection may be about to close, but a new one takes its first request.
            let reused = if http2_attempts < 2 {
                self.take()
            } else {
                Box::pin(tokio::time::sleep(RETRY_DELAY * http2_attempts)).await;
                None
            };
            let is_new = reused.is_none();
            let mut connection = match reused {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            *sent = true;
            let response = match &mut connection {
                PooledConnection::Http1(connection) => {
                    let request = request(connection.protocol).map(Full::new);
                    let mut response = pin!(connection.sender.try_send_request(request));
                    let response =
                        poll_fn(|cx| connection.driver.poll(cx, response.as_mut())).await;
                    response.map_err(|error| SendError {
                        may_have_run: error.message().is_none(),
                        error: error.into_error(),
                    })
                }
                PooledConnection::Http2(connection) => {
                    Box::pin(http2::send(connection, request(Protocol::Http2))).await
                }
            };
            let failed = match response {
                Ok(response) => {
                    return Ok(response.map(|body| HttpBody::new(body, connection, self.clone())));
                }
                Err(failed) => failed,
            };
            *sent = failed.may_have_run;
            let may_try_again = match &connection {
                _ if failed.may_have_run => false,
                PooledConnection::Http1(_) => !is_new,
                PooledConnection::Http2(connection) => {
                    self.stop_sharing(connection);
                    http2_attempts += 1;
                    http2_attempts < MAX_HTTP2_ATTEMPTS
                }
            };
            if !may_try_again {
                return Err(Failure::Other(error_chain(&failed.error)));
            }
        }
    }

    /// The calls that are under way on the connection go on.
    fn stop_sharing(&self, connection: &Http2Connection) {
        self.connections
            .lock()
            .shared
            .retain(|(other, _)| !Arc::ptr_eq(other, connection));
    }

    fn take(&self) -> Option<PooledConnection> {
        let now = Instant::now();
        loop {
            let mut connections = self.connections.lock();
            let Some((mut connection, used)) = connections.idle.pop() else {
                let has_room = |(connection, used): &&mut (Http2Connection, Instant)| {
                    Arc::strong_count(connection) <= MAX_CALLS_PER_CONNECTION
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

    async fn connect(&self) -> Result<PooledConnection, Failure> {
        let (stream, protocol) = self.dialer.dial().await?;
        let socket = TokioIo::new(Socket::new(stream));
        let connection = if protocol == Protocol::Http2 {
            self.handshake_http2(socket).await
        } else {
            handshake_http1(socket, protocol).await
        };
        connection.map_err(|error| Failure::Other(error_chain(&error)))
    }

    async fn handshake_http2(&self, socket: Io) -> hyper::Result<PooledConnection> {
        let connection = http2::handshake(socket, self.ping_interval).await?;
        let mut connections = self.connections.lock();
        if !connections.retired {
            connections
                .shared
                .push((connection.clone(), Instant::now()));
        }
        Ok(PooledConnection::Http2(connection))
    }

    pub(super) fn checkin(&self, connection: PooledConnection) {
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

async fn handshake_http1(socket: Io, protocol: Protocol) -> hyper::Result<PooledConnection> {
    let mut builder = http1::Builder::new();
    let long_reads = LONG_READS.try_acquire().ok();
    if long_reads.is_none() {
        builder.max_buf_size(SHORT_READ);
    }
    let (sender, driver) = builder.handshake(socket).await?;
    let connection = Http1Connection {
        sender,
        driver: Driver::new(driver),
        protocol,
        _long_reads: long_reads,
    };
    Ok(PooledConnection::Http1(Box::new(connection)))
}
