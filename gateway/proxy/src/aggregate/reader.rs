//! Reading the response that a member's pipeline has made.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use mcp_pep_common::net::{Body, is_event_stream};
use mcp_pep_wire::json::{Depth, Document, Kind, repair_encoding};
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::sse::{Event, Splitter};
use tokio::time::{Instant, timeout_at};

use super::link::Link;
use crate::in_flight::{MAX_UNCOUNTED_BYTES, Permit};
use crate::refusal::Refusal;

/// The wait before a stream that a server has closed is resumed.
const RESUMPTION_DELAY: Duration = Duration::from_millis(300);

/// A response that is one message. A large one counts against the caller's share of memory.
pub(super) struct BufferedBody {
    pub(super) bytes: Bytes,
    pub(super) permit: Option<Permit>,
}

pub(super) async fn read_whole(link: &Link, mut body: Body) -> Result<BufferedBody, Refusal> {
    let limits = link.client.context.limits();
    let mut whole = Vec::new();
    let mut permit = None;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::UpstreamUnavailable { sent: true })?;
        whole.extend_from_slice(&frame.into_data().unwrap_or_default());
        if whole.len() > limits.answer_size {
            return Err(Refusal::AnswerTooLarge {
                limit: limits.answer_size,
            });
        }
        if whole.len() > MAX_UNCOUNTED_BYTES {
            let no_room = |_| unusable("there is no room for its answer under limits.buffered");
            let permit = match &mut permit {
                Some(permit) => permit,
                None => permit.insert(link.client.permit_at(&link.member).map_err(no_room)?),
            };
            permit
                .account_memory(whole.len(), limits)
                .map_err(no_room)?;
        }
    }
    Ok(BufferedBody {
        bytes: whole.into(),
        permit,
    })
}

/// The refusal of a call that has reached its server.
pub(super) fn unusable(cause: &str) -> Refusal {
    Refusal::UpstreamFailed {
        sent: true,
        cause: cause.to_owned(),
    }
}

/// Parses a member's message this many levels deep. Returns `None` for anything but one object.
pub(super) fn parse(message: &[u8], levels: usize) -> Option<Document<'_>> {
    let depth = Depth::indexed(levels);
    let document = match Document::parse_response(message, depth) {
        Ok(document) => document,
        Err(_) => {
            let repaired = repair_encoding(message)?;
            Document::parse_response(&repaired, depth)
                .ok()?
                .into_owned()
        }
    };
    (document.root().kind() == Kind::Object).then_some(document)
}

/// The same for a member's request or notification. A request can be routed by its envelope alone, so it
/// may repeat a key below that.
pub(super) fn parse_at_least_envelope(message: &[u8], levels: usize) -> Option<Document<'_>> {
    parse(message, levels).or_else(|| parse(message, 1))
}

pub(super) fn is_open_stream(response: &Response<Body>) -> bool {
    response.status() == StatusCode::OK && is_event_stream(response.headers())
}

/// The events of one response.
pub(super) struct Events {
    body: Body,
    splitter: Splitter,
    unread: Bytes,
}

impl Events {
    pub(super) fn new(body: Body) -> Self {
        Self {
            body,
            splitter: Splitter::default(),
            unread: Bytes::new(),
        }
    }

    /// Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.splitter.next(&mut self.unread) {
                return Some(event);
            }
            let Some(Ok(frame)) = self.body.frame().await else {
                return self.splitter.finish();
            };
            self.unread = frame.into_data().unwrap_or_default();
        }
    }
}

/// The events of one request. A server may close their stream before the answer, and the gateway then
/// resumes it, as a client would.
pub(super) struct RequestEvents {
    link: Link,
    events: Events,
    /// An event that has been looked at, and is yet to be returned.
    peeked: Option<Event>,
    last_id: Option<HeaderValue>,
    is_resumed: bool,
    deadline: Instant,
}

impl RequestEvents {
    pub(super) fn new(link: &Link, body: Body) -> Self {
        Self {
            link: link.clone(),
            events: Events::new(body),
            peeked: None,
            last_id: None,
            is_resumed: false,
            deadline: Instant::now() + link.member.backend().settings.timeout,
        }
    }

    /// Returns the answer if no other message and no keep-alive comes before it.
    pub(super) async fn answer_if_first(&mut self) -> Option<Vec<u8>> {
        loop {
            let event = self.next().await?;
            let data = event.data();
            if summarise(&data).response_kind.is_some() {
                return Some(data.into_owned());
            }
            let has_only_an_id = event.id().is_some() && data.trim_ascii().is_empty();
            if !has_only_an_id {
                drop(data);
                self.peeked = Some(event);
                return None;
            }
        }
    }

    /// The caller must stop at the answer, since the end of the stream is taken for a break.
    pub(super) async fn next(&mut self) -> Option<Event> {
        if let Some(event) = self.peeked.take() {
            return Some(event);
        }
        loop {
            let event = if self.is_resumed {
                // The pipeline gives a GET no deadline.
                timeout_at(self.deadline, self.events.next()).await.ok()?
            } else {
                self.events.next().await
            };
            if let Some(event) = event {
                if let Some(id) = event.id()
                    && !self.link.is_stateless()
                {
                    self.last_id = HeaderValue::from_bytes(id).ok();
                }
                return Some(event);
            }
            let last_id = self.last_id.clone()?;
            let resumed =
                timeout_at(self.deadline, Box::pin(resume_after(&self.link, last_id))).await;
            let Ok(Some(events)) = resumed else {
                // With no id, the stream is not tried again.
                self.last_id = None;
                return None;
            };
            self.events = events;
            self.is_resumed = true;
        }
    }
}

/// Returns `None` if the member does not go on with the stream.
async fn resume_after(link: &Link, last_id: HeaderValue) -> Option<Events> {
    tokio::time::sleep(RESUMPTION_DELAY).await;
    let mut request = link.own_request(http::Method::GET, Bytes::new());
    request.headers_mut().insert("last-event-id", last_id);
    let response = link.send(request).await;
    is_open_stream(&response).then(|| Events::new(response.into_body()))
}
