//! Carrying an upstream's response to the caller, by a plan that was made before the call was sent.

mod authorization;
mod chunks;
mod edit;
mod editor;
mod events;
mod filter;
mod foreign;
mod headers;
mod json;
mod judge;
mod list_changes;
mod long_json;
mod plan;

use std::task::{Context, Poll};

use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use mcp_pep_common::net::{Body, ChunkStream, is_event_stream};
use mcp_pep_state::error::StoreError;
use mcp_pep_wire::Method;
use mcp_pep_wire::lines::Lines;
use mcp_pep_wire::sse::Splitter;
use tokio::time::Instant;

use crate::backend::Lists;
use crate::ids::Answers;
use crate::in_flight::Permit;
use crate::not_mcp::is_html;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::transport::{EventReader, Framing, ResponseBody};
use events::{Events, Source};

pub(crate) use authorization::{CloseReason, StreamAuthorization, next_renewal};
pub(crate) use filter::ResponseFilter;
pub(crate) use list_changes::{ACKNOWLEDGED, ListWatch, own_notification};
pub(crate) use plan::{ResponseObligations, ResponsePlan};

static PROXY_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

/// The response for an event stream that the gateway itself begins.
pub(crate) fn event_stream(events: impl ChunkStream + 'static) -> Response<Body> {
    let mut response = Response::new(Body::streaming(events));
    for (name, value) in [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-store, no-transform"),
        (PROXY_BUFFERING.clone(), "no"),
    ] {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

/// A call that has been sent, until the last byte of its response.
pub(crate) struct Relay {
    pub(crate) filter: Box<ResponseFilter>,
    pub(crate) recorder: Box<CallRecorder>,
    pub(crate) permit: Option<Permit>,
    pub(crate) deadline: Instant,
    pub(crate) sent_at: Instant,
    /// A subscription or a GET stream has this in place of a deadline. An extension's call has both.
    pub(crate) authorization: Option<Box<StreamAuthorization>>,
    /// The response's `Server` header, which only the log may show.
    pub(crate) answered_by: Option<HeaderValue>,
}

impl Relay {
    pub(crate) async fn respond(
        mut self: Box<Self>,
        response: Response<ResponseBody>,
    ) -> Response<Body> {
        if self.needs_own_stream(response.status()) {
            return self.own_stream();
        }
        let (mut head, body) = response.into_parts();
        head.version = http::Version::default();
        head.extensions = http::Extensions::default();
        self.answered_by = self.filter_headers(&mut head.headers);
        // The request's body has been sent, and no longer counts.
        self.account_memory(0).ok();

        // An edit may change the length, even near the end of a long response.
        let had_length = head.headers.remove(CONTENT_LENGTH).is_some();
        let is_subscription =
            self.filter.request.method == Some(Method::Listen) && head.status == StatusCode::OK;
        let framing = if is_event_stream(&head.headers) {
            Framing::Events(Splitter::default())
        } else if is_subscription && !had_length && !is_html(&head.headers) {
            head.headers
                .insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
            Framing::Lines(Lines::default())
        } else {
            return json::respond(self, head, body).await;
        };
        head.headers
            .insert(&PROXY_BUFFERING, HeaderValue::from_static("no"));
        // The header would keep the connection's read buffer in memory while the stream lasts.
        self.answered_by = None;
        let events = Events::new(self, Source::Upstream(EventReader::new(body, framing)));
        Response::from_parts(head, Body::streaming(events))
    }

    /// A resumed stream carries only the messages of the request that it began with.
    fn list_watch(&mut self) -> Option<(&mut ListWatch, &Lists)> {
        let watch = self.authorization.as_mut()?.list_watch.as_mut()?;
        let is_resumed = matches!(self.filter.answers, Answers::Resumed(_));
        (!is_resumed).then_some((watch, &self.filter.context.backend().lists))
    }

    fn needs_own_stream(&mut self, status: StatusCode) -> bool {
        self.list_watch()
            .is_some_and(|(watch, lists)| watch.needs_own_stream(status, lists))
    }

    /// Serves a stream that the server does not have, for the gateway's `list_changed` alone.
    fn own_stream(mut self: Box<Self>) -> Response<Body> {
        self.account_memory(0).ok();
        let first_event = self.list_watch().map(|(watch, _)| watch.own_first_event());
        let events = Events::new(self, Source::Gateway { first_event });
        event_stream(events)
    }

    /// Whether this is a subscription or a GET stream, which has no deadline.
    fn is_open_ended(&self) -> bool {
        self.authorization
            .as_ref()
            .is_some_and(|authorization| authorization.is_open_ended())
    }

    /// Fails once the caller has lost the right to a subscription, a GET stream or an extension's call.
    fn check_authorization(&mut self, cx: &mut Context<'_>) -> Result<(), CloseReason> {
        if let Some(authorization) = &mut self.authorization
            && let Poll::Ready(reason) = authorization.poll_close(&mut self.filter, cx)
        {
            return Err(reason);
        }
        Ok(())
    }

    fn is_caller_blocked(&self) -> Result<bool, StoreError> {
        let state = &self.filter.context.services().state;
        state.is_blocked(&self.filter.caller.identity.caller)
    }

    /// Says how many bytes of the response are in memory now.
    fn account_memory(&mut self, bytes: usize) -> Result<(), Refusal> {
        let context = &self.filter.context;
        let limit = context.limits().answer_size;
        if bytes > limit {
            let server = &context.backend().settings.name;
            tracing::warn!(server, limit, "an answer is larger than limits.answer_size");
            return Err(Refusal::AnswerTooLarge { limit });
        }
        if let Some(permit) = &mut self.permit
            && permit.account_memory(bytes, context.limits()).is_err()
        {
            return Err(self.unusable("there is no room for it under limits.buffered"));
        }
        Ok(())
    }

    /// Logs why the response cannot be relayed, and returns what the caller is told.
    fn unusable(&self, cause: &str) -> Refusal {
        let backend = self.filter.context.backend();
        backend.upstream.unusable(true, cause);
        backend.health.note_failure();
        Refusal::UpstreamFailed {
            sent: true,
            cause: cause.to_owned(),
        }
    }
}
