//! Telling an HTTP/1 client that has only finished sending from one that has hung up.
//!
//! Both send the same FIN. One that comes right behind a request is taken for a half-close, and the
//! request is answered. If the client has gone after all, the next write draws a reset.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use mcp_pep_common::net::{Peer, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, interval};

/// A FIN that comes later than this after the request is a hang-up.
const HALF_CLOSE_WINDOW: Duration = Duration::from_millis(250);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// If no answer has begun by then, an interim response shows whether the client is still there.
const PROBE_DELAY: Duration = Duration::from_secs(3);
const PROBE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// A connection that is TCP, or runs over it.
pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    fn tcp(&self) -> &TcpStream;
}

impl Transport for TcpStream {
    fn tcp(&self) -> &TcpStream {
        self
    }
}

impl Transport for tokio_rustls::server::TlsStream<TcpStream> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0
    }
}

pub(super) struct HalfClose<T> {
    socket: Socket<T>,
    peer: Arc<Peer>,
    last_read: Instant,
    has_written_since_read: bool,
    is_flushed: bool,
    /// This is set while the end of the input is kept from hyper, which would take it for a hang-up.
    checks: Option<Box<Interval>>,
}

impl<T: Transport> HalfClose<T> {
    pub(super) fn new(socket: Socket<T>, peer: Arc<Peer>) -> Self {
        Self {
            socket,
            peer,
            last_read: Instant::now(),
            has_written_since_read: false,
            is_flushed: true,
            checks: None,
        }
    }

    fn is_answering(&self) -> bool {
        self.peer.has_open_request() || !self.is_flushed
    }

    /// The end of the input is ready once the answer is written, or the client has gone.
    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.is_answering() && self.socket.stream().tcp().take_error()?.is_none() {
            let can_probe = self.is_flushed
                && !self.has_written_since_read
                && self.peer.accepts_interim_responses();
            if can_probe && self.last_read.elapsed() >= PROBE_DELAY {
                // Nothing else waits to be sent, so the socket takes these few bytes whole.
                ready!(Pin::new(&mut *self).poll_write(cx, PROBE))?;
                ready!(Pin::new(&mut *self).poll_flush(cx))?;
            }
            let checks = self
                .checks
                .get_or_insert_with(|| Box::new(interval(CHECK_INTERVAL)));
            ready!(checks.poll_tick(cx));
        }
        Poll::Ready(Ok(()))
    }

    fn note_write(&mut self) {
        self.has_written_since_read = true;
        self.is_flushed = false;
    }
}

impl<T: Transport> AsyncRead for HalfClose<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.checks.is_some() {
            return self.poll_end(cx);
        }
        let filled = into.filled().len();
        let result = ready!(Pin::new(&mut self.socket).poll_read(cx, into));
        if into.filled().len() > filled {
            self.last_read = Instant::now();
            self.has_written_since_read = false;
            return Poll::Ready(result);
        }
        // TLS reports a FIN without `close_notify` as this error.
        let is_end = match &result {
            Ok(()) => true,
            Err(error) => error.kind() == io::ErrorKind::UnexpectedEof,
        };
        if !is_end || self.last_read.elapsed() > HALF_CLOSE_WINDOW {
            return Poll::Ready(result);
        }
        self.peer.note_half_close();
        self.poll_end(cx)
    }
}

impl<T: Transport> AsyncWrite for HalfClose<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.note_write();
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.note_write();
        Pin::new(&mut self.socket).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        self.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
