//! One connection to an upstream, and the answer that it carries.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Body;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use mcp_pep_common::text::error_chain;
use tokio::sync::SemaphorePermit;
use tokio::task::unconstrained;

use super::dial::Protocol;
use super::driver::Driver;
use super::http2::Http2Connection;
use super::pool::Pool;

pub(super) struct Http1Connection {
    pub(super) sender: http1::SendRequest<Full<Bytes>>,
    pub(super) driver: Driver,
    pub(super) protocol: Protocol,
    pub(super) _long_reads: Option<SemaphorePermit<'static>>,
}

impl Http1Connection {
    /// If the server has closed it meanwhile, hyper finds that before it writes, and returns the request.
    pub(super) fn takes_a_request(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.driver.poll_if_woken();
        }
        self.sender.is_ready()
    }
}

pub(super) enum PooledConnection {
    Http1(Box<Http1Connection>),
    Http2(Http2Connection),
}

/// Once an answer is read to the end, its connection is used again.
pub(crate) struct HttpBody {
    body: Incoming,
    lent: Option<(PooledConnection, Arc<Pool>)>,
}

impl HttpBody {
    pub(super) fn new(body: Incoming, connection: PooledConnection, pool: Arc<Pool>) -> Self {
        Self {
            body,
            lent: Some((connection, pool)),
        }
    }

    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        loop {
            let Some((connection, _)) = &mut self.lent else {
                return Poll::Ready(None);
            };
            let frame = match connection {
                PooledConnection::Http1(connection) => {
                    connection.driver.poll(cx, self.body.frame())
                }
                PooledConnection::Http2(_) => pin!(unconstrained(self.body.frame())).poll(cx),
            };
            let frame = ready!(frame)
                .transpose()
                .map_err(|error| error_chain(&error))?;
            if let Some((connection, pool)) = self
                .lent
                .take_if(|_| frame.is_none() || self.body.is_end_stream())
            {
                pool.checkin(connection);
            }
            if let Some(Ok(chunk)) = frame.map(http_body::Frame::into_data) {
                return Poll::Ready(Some(Ok(chunk)));
            }
        }
    }
}
