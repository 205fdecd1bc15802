//! The body of an HTTP response that is made of a process's messages.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use mcp_pep_wire::sse::Event;
use tokio::sync::mpsc;

use super::multiplexer::Delivery;
use super::process::Process;

pub(crate) struct StdioBody {
    next: Option<Bytes>,
    /// This is `None` once no more messages will come.
    receiver: Option<mpsc::Receiver<Delivery>>,
    /// Whether each message is sent as an event.
    framed: bool,
    /// The body keeps its process alive.
    process: Option<Arc<Process>>,
    /// The id under which the process knows the call. A GET stream has none.
    upstream_id: Option<u64>,
}

impl StdioBody {
    /// Makes a body that is `message`, or is empty.
    pub(super) fn complete(message: Option<Bytes>) -> Self {
        Self {
            next: message,
            receiver: None,
            framed: false,
            process: None,
            upstream_id: None,
        }
    }

    /// Makes an event stream of what `receiver` gets.
    pub(super) fn streaming(
        process: Arc<Process>,
        upstream_id: Option<u64>,
        receiver: mpsc::Receiver<Delivery>,
    ) -> Self {
        Self {
            next: None,
            receiver: Some(receiver),
            framed: true,
            process: Some(process),
            upstream_id,
        }
    }

    pub(super) fn unframed(mut self) -> Self {
        self.framed = false;
        self
    }

    pub(super) async fn peek(&mut self) -> Result<Option<&Bytes>, String> {
        std::future::poll_fn(|cx| self.poll_fill(cx)).await?;
        Ok(self.next.as_ref())
    }

    pub(in crate::transport) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        ready!(self.poll_fill(cx))?;
        let Some(message) = self.next.take() else {
            return Poll::Ready(None);
        };
        // Either way the message is copied, so that it no longer counts against the queue.
        let chunk = if self.framed {
            Event::message(&message).into_bytes()
        } else {
            Bytes::copy_from_slice(&message)
        };
        Poll::Ready(Some(Ok(chunk)))
    }

    /// Waits until `next` has a message, or the body has ended.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), String>> {
        if self.next.is_some() {
            return Poll::Ready(Ok(()));
        }
        let Some(receiver) = &mut self.receiver else {
            return Poll::Ready(Ok(()));
        };
        match ready!(receiver.poll_recv(cx)) {
            Some(Delivery::Message(message)) => self.next = Some(message),
            Some(Delivery::Last(message)) => {
                self.next = Some(message);
                self.receiver = None;
            }
            None if self.upstream_id.is_some() => {
                return Poll::Ready(Err("its process ended before it answered".into()));
            }
            Some(Delivery::End) | None => self.receiver = None,
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for StdioBody {
    fn drop(&mut self) {
        let Some(process) = self.process.take() else {
            return;
        };
        process.multiplexer.mark_used();
        if let Some(id) = self.upstream_id
            && let Some(cancellation) = process.multiplexer.abandon(id)
        {
            process.send_own_message(cancellation);
        }
    }
}
