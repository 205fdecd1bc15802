//! How an upstream's stream is cut into events.

use bytes::Bytes;
use mcp_pep_wire::lines::Lines;
use mcp_pep_wire::sse::{Event, Splitter};

pub(super) enum Framing {
    Events(Splitter),
    /// Some servers send a subscription as lines of JSON. The caller gets each as an event.
    Lines(Lines),
}

impl Framing {
    pub(super) fn next(&mut self, chunk: &mut Bytes) -> Option<Event> {
        match self {
            Self::Events(events) => events.next(chunk),
            Self::Lines(lines) => lines.next(chunk).map(|message| Event::message(&message)),
        }
    }

    pub(super) fn finish(&mut self) -> Option<Event> {
        match self {
            Self::Events(events) => events.finish(),
            Self::Lines(lines) => lines.finish().map(|message| Event::message(&message)),
        }
    }

    pub(super) fn buffered(&self) -> usize {
        match self {
            Self::Events(events) => events.buffered(),
            Self::Lines(lines) => lines.buffered(),
        }
    }
}
