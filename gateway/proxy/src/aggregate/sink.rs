//! A response's stream that an `async` block writes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use mcp_pep_common::net::{Body, ChunkStream};
use mcp_pep_wire::sse::{Event, KEEP_ALIVE};
use tokio::sync::mpsc;

use crate::response::event_stream;

/// Takes a stream's events. Writing waits while the client is not reading.
pub(super) struct Sink(mpsc::Sender<Bytes>);

impl Sink {
    pub(super) async fn event(&self, event: Event) {
        self.0.send(event.into_bytes()).await.ok();
    }

    pub(super) async fn message(&self, message: &[u8]) {
        self.event(Event::message(message)).await;
    }

    pub(super) async fn keep_alive(&self) {
        self.0.send(Bytes::from_static(KEEP_ALIVE)).await.ok();
    }
}

struct Written {
    /// This is `None` once it has finished.
    writer: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    events: mpsc::Receiver<Bytes>,
}

/// The stream ends when `write` finishes, and `write` is dropped when the client hangs up.
pub(super) fn streaming_response<F>(write: impl FnOnce(Sink) -> F) -> Response<Body>
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, events) = mpsc::channel(1);
    event_stream(Written {
        writer: Some(Box::pin(write(Sink(sender)))),
        events,
    })
}

impl ChunkStream for Written {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        if let Some(writer) = &mut self.writer
            && writer.as_mut().poll(cx).is_ready()
        {
            self.writer = None;
        }
        // Waiting here would have each write wake the task that is writing. The writer has the waker.
        match self.events.try_recv() {
            Ok(event) => Poll::Ready(Some(Ok(event))),
            Err(_) if self.writer.is_none() => Poll::Ready(None),
            Err(_) => Poll::Pending,
        }
    }
}
