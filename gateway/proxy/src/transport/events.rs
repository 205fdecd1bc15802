//! Reading an upstream's response as a stream of events.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use mcp_pep_wire::lines::Lines;
use mcp_pep_wire::sse::{Event, Splitter};

use super::ResponseBody;

pub(crate) enum Framing {
    Events(Splitter),
    /// Some servers send a subscription as lines of JSON. The caller gets each as an event.
    Lines(Lines),
}

impl Framing {
    fn next(&mut self, chunk: &mut Bytes) -> Option<Event> {
        match self {
            Self::Events(events) => events.next(chunk),
            Self::Lines(lines) => lines.next(chunk).map(|message| Event::message(&message)),
        }
    }

    fn finish(&mut self) -> Option<Event> {
        match self {
            Self::Events(events) => events.finish(),
            Self::Lines(lines) => lines.finish().map(|message| Event::message(&message)),
        }
    }

    fn buffered(&self) -> usize {
        match self {
            Self::Events(events) => events.buffered(),
            Self::Lines(lines) => lines.buffered(),
        }
    }
}

/// What one read of the stream brought.
pub(crate) enum Read {
    Event(Event),
    /// This many more bytes came. They may end no event, so the reader's buffer may have grown.
    Chunk(usize),
    End,
}

pub(crate) struct EventReader {
    body: ResponseBody,
    framing: Framing,
    unread: Bytes,
}

impl EventReader {
    pub(crate) fn new(body: ResponseBody, framing: Framing) -> Self {
        Self {
            body,
            framing,
            unread: Bytes::new(),
        }
    }

    /// How many bytes of an unfinished event are in memory.
    pub(crate) fn buffered(&self) -> usize {
        self.framing.buffered()
    }

    pub(crate) fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<Read, String>> {
        if let Some(event) = self.framing.next(&mut self.unread) {
            return Poll::Ready(Ok(Read::Event(event)));
        }
        // Even an empty slice keeps the connection's last read buffer in memory.
        self.unread = Bytes::new();
        Poll::Ready(Ok(match ready!(self.body.poll_chunk(cx)).transpose()? {
            Some(chunk) => {
                self.unread = chunk;
                Read::Chunk(self.unread.len())
            }
            None => self.framing.finish().map_or(Read::End, Read::Event),
        }))
    }
}
