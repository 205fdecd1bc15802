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
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::dial::Dialer;
use super::driver::Driver;
use super::link::{Http1Link, Http2Link, HttpAnswer, Link};
use crate::config::HttpUpstream;
use crate::encoding::causes;
use crate::socket::Socket;

/// Under the 100 streams that HTTP/2 asks every server to allow, so that no call queues behind streams.
const CALLS_PER_HTTP2_LINK: usize = 64;
/// This much of an answer waits in memory while its client does not read.
const STREAM_WINDOW: u32 = 256 << 10;
/// Long reads make a large answer cheaper, but a client that does not read keeps several such buffers
/// in memory. So only this many connections get them, and the others read `SHORT_READ` at a time.
static LONG_READS: Semaphore = Semaphore::const_new(64);
const SHORT_READ: usize = 32 << 10;

pub(super) struct Pool {
    dialer: Dialer,
    idle_timeout: Duration,
    links: Mutex<Links>,
}

/// Each with the time of its last use.
#[derive(Default)]
struct Links {
    idle: Vec<(Box<Http1Link>, Instant)>,
    shared: Vec<(Http2Link, Instant)>,
    retired: bool,
}

impl Pool {
    pub(super) fn new(config: &HttpUpstream) -> Result<Self, String> {
        Ok(Self { dialer: Dialer::new(config)?, idle_timeout: config.idle_timeout, links: Mutex::default() })
    }

    /// Sends one request. It is tried on another connection only if no byte of it was written.
    pub(super) async fn exchange(
        self: &Arc<Self>,
        mut request: impl FnMut(bool) -> Request<Full<Bytes>>,
        sent: &mut bool,
    ) -> Result<Response<HttpAnswer>, String> {
        loop {
            let reused = self.take();
            let is_new = reused.is_none();
            let mut link = match reused {
                Some(link) => link,
                None => Box::pin(self.connect()).await?,
            };
            *sent = true;
            let answer = match &mut link {
                Link::Http1(link) => {
                    let mut answer = pin!(link.sender.try_send_request(request(false)));
                    poll_fn(|cx| link.driver.poll(cx, answer.as_mut())).await
                }
                Link::Http2(link) => {
                    Box::pin(http2::SendRequest::clone(link).try_send_request(request(true))).await
                }
            };
            match answer {
                Ok(answer) => return Ok(answer.map(|body| HttpAnswer::new(body, link, self.clone()))),
                Err(error) => {
                    *sent = error.message().is_none();
                    if *sent || is_new {
                        return Err(causes(error.error()));
                    }
                    if let Link::Http2(link) = link {
                        self.links.lock().shared.retain(|(other, _)| !Arc::ptr_eq(other, &link));
                    }
                }
            }
        }
    }

    fn take(&self) -> Option<Link> {
        let now = Instant::now();
        loop {
            let mut links = self.links.lock();
            let Some((mut link, used)) = links.idle.pop() else {
                let has_room = |(link, used): &&mut (Http2Link, Instant)| {
                    Arc::strong_count(link) <= CALLS_PER_HTTP2_LINK && self.is_live(link, *used, now)
                };
                let (link, used) = links.shared.iter_mut().find(has_room)?;
                *used = now;
                return Some(Link::Http2(link.clone()));
            };
            drop(links);
            if now.duration_since(used) < self.idle_timeout && link.takes_a_request() {
                return Some(Link::Http1(link));
            }
        }
    }

    fn is_live(&self, link: &Http2Link, used: Instant, now: Instant) -> bool {
        !link.is_closed() && (Arc::strong_count(link) > 1 || now.duration_since(used) < self.idle_timeout)
    }

    async fn connect(&self) -> Result<Link, String> {
        let (stream, is_http2) = self.dialer.dial().await.map_err(|error| causes(&error))?;
        let socket = TokioIo::new(Socket::new(stream));
        if !is_http2 {
            let (mut builder, long_reads) = (http1::Builder::new(), LONG_READS.try_acquire().ok());
            if long_reads.is_none() {
                builder.max_buf_size(SHORT_READ);
            }
            let (sender, driver) = builder.handshake(socket).await.map_err(|error| causes(&error))?;
            return Ok(Link::Http1(Box::new(Http1Link {
                sender,
                driver: Driver::new(driver),
                _long_reads: long_reads,
            })));
        }
        // The connection's window holds every stream's, so that a slow reader stalls only itself.
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * (CALLS_PER_HTTP2_LINK as u32 + 1));
        let (sender, driver) = builder.handshake(socket).await.map_err(|error| causes(&error))?;
        tokio::spawn(driver);
        let (link, mut links) = (Arc::new(sender), self.links.lock());
        if !links.retired {
            links.shared.push((link.clone(), Instant::now()));
        }
        Ok(Link::Http2(link))
    }

    pub(super) fn give_back(&self, link: Link) {
        if let Link::Http1(link) = link
            && !link.driver.has_ended()
        {
            let (now, mut links) = (Instant::now(), self.links.lock());
            if !links.retired {
                links.idle.push((link, now));
            }
        }
    }

    pub(super) fn sweep(&self) {
        let (now, mut links) = (Instant::now(), self.links.lock());
        links.idle.retain(|(_, used)| now.duration_since(*used) < self.idle_timeout);
        links.shared.retain(|(link, used)| self.is_live(link, *used, now));
    }

    pub(super) fn retire(&self) {
        *self.links.lock() = Links { retired: true, ..Links::default() };
    }
}
