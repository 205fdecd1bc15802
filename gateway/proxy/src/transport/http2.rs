//! An HTTP/2 connection to an upstream, and which of its failed requests cannot have run.

use std::convert::Infallible;
use std::error::Error;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcp_pep_common::net::Socket;
use parking_lot::Mutex;
use tokio::task::unconstrained;

use super::dial::Stream;

/// This is under the 100 streams that HTTP/2 asks every server to allow, so that no call queues
/// behind streams.
pub(super) const MAX_CALLS_PER_CONNECTION: usize = 64;
/// This much of an answer waits in memory while its client does not read.
const STREAM_WINDOW: u32 = 256 << 10;

/// Each call on a shared connection holds one of its references, which is how they are counted.
pub(super) type Http2Connection = Arc<SendRequest<RecallableBody>>;

pub(super) struct SendError {
    pub(super) error: hyper::Error,
    pub(super) may_have_run: bool,
}

pub(super) async fn handshake(
    socket: TokioIo<Socket<Stream>>,
    ping_interval: Duration,
) -> hyper::Result<Http2Connection> {
    // The connection's window has room for every stream's, so that a slow reader stalls only itself.
    let (sender, driver) = Builder::new(TokioExecutor::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * (MAX_CALLS_PER_CONNECTION as u32 + 1))
        .timer(TokioTimer::new())
        .keep_alive_interval(ping_interval)
        .keep_alive_timeout(ping_interval)
        .keep_alive_while_idle(true)
        .handshake(socket)
        .await?;
    tokio::spawn(driver);
    Ok(Arc::new(sender))
}

pub(super) async fn send(
    connection: &Http2Connection,
    request: Request<Bytes>,
) -> Result<Response<Incoming>, SendError> {
    let request = request.map(RecallableBody::new);
    let body = request.body().clone();
    let result = SendRequest::clone(connection)
        .try_send_request(request)
        .await;
    result.map_err(|error| {
        let is_unsent = error.message().is_some() || body.recall();
        SendError {
            may_have_run: !is_unsent && !is_unprocessed(error.error()),
            error: error.into_error(),
        }
    })
}

/// Returns the next piece of a response's body, or `None` at its end. Trailers are dropped.
pub(super) fn poll_body(
    body: &mut Incoming,
    cx: &mut Context<'_>,
) -> Poll<hyper::Result<Option<Bytes>>> {
    let frame = ready!(pin!(unconstrained(body.frame())).poll(cx)).transpose()?;
    Poll::Ready(Ok(frame.and_then(|frame| frame.into_data().ok())))
}

/// Whether the server has said that it did not process the stream (RFC 9113, 8.7). `h2` fails a
/// stream with the server's GOAWAY only if its id is above the last one that the frame names.
fn is_unprocessed(error: &hyper::Error) -> bool {
    let Some(error) = error
        .source()
        .and_then(|cause| cause.downcast_ref::<h2::Error>())
    else {
        return false;
    };
    error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// A request's body, which can be taken back until the connection has read it. A request that waits
/// for a free stream when GOAWAY comes fails with an error that does not say whether it was written.
#[derive(Clone)]
pub(super) struct RecallableBody(Arc<Mutex<Bytes>>);

impl RecallableBody {
    fn new(bytes: Bytes) -> Self {
        Self(Arc::new(Mutex::new(bytes)))
    }

    fn take(&self) -> Option<Bytes> {
        Some(std::mem::take(&mut *self.0.lock())).filter(|bytes| !bytes.is_empty())
    }

    /// Returns true if there is a body and none of it was sent. None of it will be.
    fn recall(&self) -> bool {
        self.take().is_some()
    }
}

impl Body for RecallableBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.take().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.lock().len() as u64)
    }
}
