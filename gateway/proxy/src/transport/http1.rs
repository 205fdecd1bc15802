//! An HTTP/1.1 connection to an upstream.
//!
//! It has no task of its own. The call that uses it reads and writes it, and dropping the call
//! closes it, which is how the server learns of a hang-up. It has no buffer while it waits.

use std::future::poll_fn;
use std::io::{self, Cursor, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use http::Response;
use mcp_pep_common::net::Socket;
use mcp_pep_wire::http1::{BodyReader, Error, HeadReader};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;
use tokio_util::io::poll_read_buf;

use super::dial::Stream;

/// A read of up to this size goes to the stack, and only the bytes that came are kept.
const SMALL_READ: usize = 4 << 10;
const MEDIUM_READ: usize = 32 << 10;
const LARGE_READ: usize = 400 << 10;
/// A read has room for this many times what the last one brought.
const READ_GROWTH: usize = 4;
/// Large reads make a large answer cheaper, but a client that does not read keeps several such
/// buffers in memory. So only this many answers at a time get them.
static LARGE_READS: Semaphore = Semaphore::const_new(64);

pub(super) struct Http1Connection {
    socket: Socket<Stream>,
    /// Whether the other end is a proxy, which forwards each request.
    pub(super) is_forwarded: bool,
    sending: Sending,
    unread: Bytes,
    last_read_length: usize,
    large_reads: Option<SemaphorePermit<'static>>,
}

enum Sending {
    /// This is what is left of a request's head and body.
    Unsent(Chain<Cursor<Vec<u8>>, Bytes>),
    Done,
    Failed,
}

impl Http1Connection {
    pub(super) fn new(stream: Stream, is_forwarded: bool) -> Self {
        Self {
            socket: Socket::new(stream),
            is_forwarded,
            sending: Sending::Done,
            unread: Bytes::new(),
            last_read_length: 0,
            large_reads: None,
        }
    }

    /// Whether the server has neither closed the connection nor sent anything that nobody asked for.
    pub(super) fn is_idle(&mut self) -> bool {
        // A task that has used up its turn would be told to wait, whatever the socket has.
        let read = unconstrained(poll_fn(|cx| self.poll_small_read(cx)));
        read.now_or_never().is_none()
    }

    /// Sends a request, and waits for the head of its response.
    pub(super) async fn send(
        &mut self,
        head: Vec<u8>,
        body: Bytes,
    ) -> io::Result<Response<BodyReader>> {
        self.sending = Sending::Unsent(Cursor::new(head).chain(body));
        let mut reader = HeadReader::default();
        loop {
            poll_fn(|cx| self.poll_fill(cx)).await?;
            if self.unread.is_empty() {
                return Err(io::Error::other(Error::Incomplete));
            }
            if let Some(response) = reader.next(&mut self.unread).map_err(io::Error::other)? {
                return Ok(response);
            }
        }
    }

    /// Returns the next piece of the response's body, or `None` at its end.
    pub(super) fn poll_body(
        &mut self,
        body: &mut BodyReader,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<Bytes>>> {
        loop {
            let piece = body.next(&mut self.unread).map_err(io::Error::other)?;
            if piece.is_some() || body.is_complete() {
                return Poll::Ready(Ok(piece));
            }
            ready!(self.poll_fill(cx))?;
            if self.unread.is_empty() {
                body.note_close().map_err(io::Error::other)?;
            }
        }
    }

    /// Lets go of what the response needed, and returns whether another request may follow it.
    pub(super) fn finish_response(&mut self, body: &BodyReader) -> bool {
        self.large_reads = None;
        let surplus = std::mem::take(&mut self.unread);
        body.allows_next_request() && surplus.is_empty() && matches!(self.sending, Sending::Done)
    }

    /// Reads into `unread`, which stays empty if the server has closed the connection.
    ///
    /// The request is written meanwhile. A server may answer before it has read all of it, and may
    /// then close the connection, so the read decides what a failed write means.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Poll::Ready(Err(_)) = self.poll_send(cx) {
            self.sending = Sending::Failed;
        }
        // Even an empty slice keeps its buffer in memory.
        self.unread = Bytes::new();
        let size = self.next_read_size();
        self.unread = if size <= SMALL_READ {
            ready!(self.poll_small_read(cx))?
        } else {
            let mut buffer = Vec::with_capacity(size);
            ready!(poll_read_buf(Pin::new(&mut self.socket), cx, &mut buffer))?;
            buffer.into()
        };
        self.last_read_length = self.unread.len();
        Poll::Ready(Ok(()))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Sending::Unsent(unsent) = &mut self.sending else {
            return Poll::Ready(Ok(()));
        };
        while unsent.has_remaining() {
            let pieces = [unsent.first_ref().chunk(), unsent.last_ref()].map(IoSlice::new);
            match ready!(Pin::new(&mut self.socket).poll_write_vectored(cx, &pieces))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        self.sending = Sending::Done;
        Poll::Ready(Ok(()))
    }

    fn poll_small_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let mut space = [MaybeUninit::uninit(); SMALL_READ];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.socket).poll_read(cx, &mut buffer))?;
        Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled())))
    }

    fn next_read_size(&mut self) -> usize {
        let wanted = self.last_read_length.saturating_mul(READ_GROWTH);
        if wanted > MEDIUM_READ && self.large_reads.is_none() {
            self.large_reads = LARGE_READS.try_acquire().ok();
        }
        match self.large_reads {
            Some(_) => wanted.min(LARGE_READ),
            None => wanted.min(MEDIUM_READ),
        }
    }
}
