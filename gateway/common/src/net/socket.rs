//! The stream of one HTTP connection.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// The largest vectored write that is copied into one buffer. Up to this size, the copy costs less
/// than having the kernel gather the slices. An instruction count leaves the kernel out, and so
/// shows only the copy, as 0.4% of a small call.
const MAX_JOINED_BYTES: usize = 4096;

/// A stream whose first bytes can be peeked at, and which joins small vectored writes.
pub struct Socket<T> {
    stream: T,
    /// The bytes that [`Socket::begins_with`] took from the stream, which are read first.
    peeked: Bytes,
}

impl<T: AsyncRead + Unpin> Socket<T> {
    pub fn new(stream: T) -> Self {
        Self {
            stream,
            peeked: Bytes::new(),
        }
    }

    pub fn stream(&self) -> &T {
        &self.stream
    }

    /// Whether the stream starts with `expected`. The bytes remain to be read.
    pub async fn begins_with<const N: usize>(&mut self, expected: &[u8; N]) -> io::Result<bool> {
        let mut first = [0; N];
        self.read_exact(&mut first).await?;
        self.peeked = Bytes::copy_from_slice(&first);
        Ok(first == *expected)
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.peeked.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let count = self.peeked.len().min(buf.remaining());
        buf.put_slice(&self.peeked.split_to(count));
        // The read goes on, since hyper would double its buffer if it got only these few bytes.
        match Pin::new(&mut self.stream).poll_read(cx, buf) {
            Poll::Pending => Poll::Ready(Ok(())),
            read => read,
        }
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        thread_local!(static JOINED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let total_bytes: usize = slices.iter().map(|slice| slice.len()).sum();
        if total_bytes > MAX_JOINED_BYTES {
            return Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        }
        JOINED.with_borrow_mut(|joined| {
            joined.clear();
            for slice in slices {
                joined.extend_from_slice(slice);
            }
            Pin::new(&mut self.stream).poll_write(cx, joined)
        })
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
