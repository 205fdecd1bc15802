//! The connections kept open to one upstream, and the answers that borrow them.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use mcp_pep_common::net::Socket;
use mcp_pep_common::text::error_chain;
use mcp_pep_wire::http1::BodyReader;
use parking_lot::Mutex;

use super::dial::{Dialer, Failure, Protocol};
use super::http1::Http1Connection;
use super::http2::{self, Http2Connection, MAX_CALLS_PER_CONNECTION};
use super::request::HttpRequest;
use crate::error::SetupError;
use crate::settings::HttpUpstream;

/// How often a call is sent on HTTP/2 connections that do not process it.
const MAX_HTTP2_ATTEMPTS: u32 = 6;
/// A call that was turned away twice waits this long, times the number of its attempts.
const RETRY_DELAY: Duration = Duration::from_millis(20);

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

enum PooledConnection {
    Http1(Box<Http1Connection>),
    Http2(Http2Connection),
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
        request: HttpRequest<'_>,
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
            let connection = match reused {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            *sent = true;
            let connection = match connection {
                PooledConnection::Http1(connection) => {
                    return self.send_on_http1(connection, request).await;
                }
                PooledConnection::Http2(connection) => connection,
            };
            let failed = match Box::pin(http2::send(&connection, request.for_http2())).await {
                Ok(response) => {
                    return Ok(response.map(|body| HttpBody(Source::Http2(body, connection))));
                }
                Err(failed) => failed,
            };
            *sent = failed.may_have_run;
            if !failed.may_have_run {
                self.stop_sharing(&connection);
                http2_attempts += 1;
            }
            if failed.may_have_run || http2_attempts == MAX_HTTP2_ATTEMPTS {
                return Err(Failure::Other(error_chain(&failed.error)));
            }
        }
    }

    async fn send_on_http1(
        self: &Arc<Self>,
        mut connection: Box<Http1Connection>,
        request: HttpRequest<'_>,
    ) -> Result<Response<HttpBody>, Failure> {
        let forwarded_by = self.dialer.proxy().filter(|_| connection.is_forwarded);
        let head = request.http1_head(forwarded_by);
        let response = connection.send(head, request.call.body.clone()).await;
        let response = response.map_err(|error| Failure::Other(error_chain(&error)))?;
        Ok(response.map(|body| HttpBody(Source::Http1(body, connection, self.clone()))))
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
            if now.duration_since(used) < self.idle_timeout && connection.is_idle() {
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
        if protocol != Protocol::Http2 {
            let connection = Http1Connection::new(stream, protocol == Protocol::Forwarded);
            return Ok(PooledConnection::Http1(Box::new(connection)));
        }
        let socket = TokioIo::new(Socket::new(stream));
        let connection = http2::handshake(socket, self.ping_interval).await;
        let connection = connection.map_err(|error| Failure::Other(error_chain(&error)))?;
        let mut connections = self.connections.lock();
        if !connections.retired {
            connections
                .shared
                .push((connection.clone(), Instant::now()));
        }
        Ok(PooledConnection::Http2(connection))
    }

    fn put_back(&self, connection: Box<Http1Connection>) {
        let now = Instant::now();
        let mut connections = self.connections.lock();
        if !connections.retired {
            connections.idle.push((connection, now));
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

/// The body of an answer. Once it is read to the end, its connection is used again.
pub(crate) struct HttpBody(Source);

enum Source {
    Http1(BodyReader, Box<Http1Connection>, Arc<Pool>),
    Http2(Incoming, Http2Connection),
    Ended,
}

impl HttpBody {
    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        let (chunk, is_complete) = match &mut self.0 {
            Source::Http1(body, connection, _) => {
                let chunk = ready!(connection.poll_body(body, cx)).transpose();
                let chunk = chunk.map(|chunk| chunk.map_err(|error| error_chain(&error)));
                (chunk, body.is_complete())
            }
            Source::Http2(body, _connection) => {
                let chunk = ready!(http2::poll_body(body, cx)).transpose();
                let chunk = chunk.map(|chunk| chunk.map_err(|error| error_chain(&error)));
                (chunk, body.is_end_stream())
            }
            Source::Ended => return Poll::Ready(None),
        };
        if is_complete || !matches!(chunk, Some(Ok(_))) {
            self.release_connection();
        }
        Poll::Ready(chunk)
    }

    fn release_connection(&mut self) {
        if let Source::Http1(body, mut connection, pool) =
            std::mem::replace(&mut self.0, Source::Ended)
            && connection.finish_response(&body)
        {
            pool.put_back(connection);
        }
    }
}
