//! The body of an HTTP response that is made of a process's messages.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use mcp_pep_wire::skim::{ResponseKind, summarise};
use mcp_pep_wire::sse::Event;
use mcp_pep_wire::{Message, json};
use tokio::sync::mpsc;

use super::multiplexer::{Delivery, Ending};
use super::process::Process;
use super::scope::ProcessScope;
use crate::error::ProcessFault;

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
    pub(in crate::transport) fn complete(message: Option<Bytes>) -> Self {
        Self {
            next: message,
            receiver: None,
            framed: false,
            process: None,
            upstream_id: None,
        }
    }

    /// Sends a client's message. If it is a request, this returns the event stream of its response.
    pub(super) async fn send(
        process: &Arc<Process>,
        bytes: &[u8],
        message: &Message<'_>,
        sent: &mut bool,
    ) -> Result<Option<Self>, ProcessFault> {
        let registration = process.send(bytes, message, sent).await?;
        Ok(registration.map(|call| Self {
            next: None,
            receiver: Some(call.receiver),
            framed: true,
            process: Some(process.clone()),
            upstream_id: Some(call.upstream_id),
        }))
    }

    /// Opens the session's GET stream.
    pub(super) fn listen(process: Arc<Process>) -> Self {
        // An endpoint's clients keep their streams open all day, whichever members they use. So only
        // the stream of a client's own session keeps its process from being stopped as idle.
        let keeps_process = process.scope() == ProcessScope::Session;
        Self {
            next: None,
            receiver: Some(process.multiplexer.listen()),
            framed: true,
            process: keeps_process.then_some(process),
            upstream_id: None,
        }
    }

    pub(super) fn unframed(mut self) -> Self {
        self.framed = false;
        self
    }

    pub(super) async fn peek(&mut self) -> Result<Option<&Bytes>, ProcessFault> {
        std::future::poll_fn(|cx| self.poll_fill(cx)).await?;
        Ok(self.next.as_ref())
    }

    /// Drops the messages that come before the JSON-RPC response, and returns its kind.
    pub(super) async fn skip_to_response(&mut self) -> Result<ResponseKind, ProcessFault> {
        while let Some(message) = self.peek().await? {
            if let Some(kind) = summarise(message).response_kind {
                return Ok(kind);
            }
            self.next = None;
        }
        Err(ProcessFault::Unreadable(json::Fault::Syntax))
    }

    pub(in crate::transport) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        ready!(self.poll_fill(cx)).map_err(|fault| fault.to_string())?;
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
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProcessFault>> {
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
            None => {
                self.receiver = None;
                self.next = self.last_message()?;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Returns what ends a body whose channel has closed with no response.
    fn last_message(&self) -> Result<Option<Bytes>, ProcessFault> {
        let (Some(process), Some(upstream_id)) = (&self.process, self.upstream_id) else {
            return Ok(None);
        };
        match process.multiplexer.take_ending(upstream_id) {
            Ending::Cancelled => Ok(None),
            Ending::Completed(result) => Ok(Some(result)),
            Ending::Failed(fault) => Err(fault),
        }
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
