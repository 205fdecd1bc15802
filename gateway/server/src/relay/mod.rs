//! Carrying an upstream's answer to the caller.

mod authorization;
mod edit;
pub(crate) mod event_id;
mod events;
mod framing;
mod json;
mod last_tools;
mod long_json;
mod open_calls;
pub(crate) mod ownership;
mod request_id;

use std::sync::Arc;

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use mcp_pep_wire::lines::Lines;
use mcp_pep_wire::sse::Splitter;
use mcp_pep_wire::{Message, Method, Subject, mirror};
use tokio::time::{Instant, timeout_at};

use authorization::StreamAuthorization;
use framing::Framing;
pub(crate) use last_tools::LastTools;
pub(crate) use open_calls::OpenCalls;
pub(crate) use ownership::TaskOwners;
pub(crate) use request_id::{Answers, RequestIds, upstream_id};

use crate::body::{Body, is_event_stream};
use crate::credential::Principal;
use crate::identity::Identity;
use crate::keys::Sealed;
use crate::refusal::Refusal;
use crate::request::{Cleared, Exchange, Outbound, ResponseObligations, SESSION_HEADER};
use crate::upstream::ResponseBody;

static PROXY_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

/// Who an answer is for, and how closely it must be read.
pub(crate) struct ResponseFilter {
    identity: Arc<Identity>,
    /// Whether every message is parsed, rather than only those that a glance finds fault with.
    inspects: bool,
    /// Whether the answer is to this caller's own request, so that any task in it is theirs.
    owns_tasks: bool,
    authorization: Option<Box<StreamAuthorization>>,
    /// Where features are withheld: the headers with which to decline a server's request for one.
    session: Option<Box<HeaderMap>>,
    response_obligations: Option<Box<ResponseObligations>>,
    answers: Answers,
}

impl ResponseFilter {
    pub(crate) fn new(
        exchange: &Exchange,
        identity: Arc<Identity>,
        call: &Outbound,
        message: Option<&Message<'_>>,
        response_obligations: Option<Box<ResponseObligations>>,
        answers: Answers,
    ) -> Self {
        let subscribed = match message.map(|message| &message.subject) {
            Some(Subject::Resources(uris)) => {
                Some(uris.iter().map(|uri| uri.to_string()).collect())
            }
            _ => (call.method == http::Method::GET).then(Vec::new),
        };
        // These answers are known to need an edit, wherever in them it falls.
        let needs_edit = |message: &Message<'_>| {
            let is_cacheable = message.method == Method::ReadResource && message.version.is_some();
            let has_instructions =
                message.method.is_handshake() && exchange.route.pin_verifier.is_some();
            message.method.is_list()
                || is_cacheable
                || has_instructions
                || (message.id.is_some() && !message.task_ids.is_empty())
        };
        let of_session = |(name, _): &(&HeaderName, _)| {
            *name == SESSION_HEADER || *name == mirror::PROTOCOL_VERSION
        };
        let session = || {
            Box::new(
                call.headers
                    .iter()
                    .filter(of_session)
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
            )
        };
        let session = (!exchange.route.config.withheld.is_empty()).then(session);
        Self {
            identity,
            inspects: subscribed.is_some()
                || session.is_some()
                || message.is_some_and(needs_edit)
                || response_obligations
                    .as_ref()
                    .is_some_and(|obligations| !obligations.handles.is_empty()),
            owns_tasks: subscribed.is_none()
                && message.is_some_and(|message| message.method != Method::ListTasks),
            authorization: subscribed.map(|uris| Box::new(StreamAuthorization::new(uris))),
            response_obligations,
            answers,
            session,
        }
    }

    /// A subscription or GET stream: it lasts as long as the right to it, and has no deadline.
    pub(crate) fn is_open_ended(&self) -> bool {
        self.authorization.is_some()
    }
}

/// Sends the call, and waits for the head of its answer.
pub(crate) async fn forward(
    exchange: &mut Exchange,
    filter: &mut ResponseFilter,
    call: Cleared,
) -> Result<Response<ResponseBody>, Refusal> {
    let (route, now, mut sent) = (exchange.route.clone(), Instant::now(), false);
    if now >= exchange.deadline {
        return Err(Refusal::OUT_OF_TIME);
    }
    exchange.sent_at = Some(now);
    let answer = if filter.is_open_ended() {
        Ok(Box::pin(filter.while_authorized(exchange, route.upstream.send(call, &mut sent))).await)
    } else {
        timeout_at(exchange.deadline, route.upstream.send(call, &mut sent)).await
    };
    if let Ok(Err(Refusal::UpstreamAuthFailed)) = answer {
        route
            .credentials
            .invalidate(Principal::Caller(&filter.identity));
    }
    answer.unwrap_or(Err(Refusal::UpstreamTimeout { sent }))
}

pub(crate) async fn relay(
    mut exchange: Box<Exchange>,
    filter: ResponseFilter,
    answer: Response<ResponseBody>,
) -> Response<Body> {
    let (mut head, answer) = answer.into_parts();
    keep_what_passes(&mut exchange, &filter, &mut head.headers);
    (head.version, head.extensions) = Default::default();
    exchange.account_memory(0).ok();
    let framing = if is_event_stream(&head.headers) {
        Framing::Events(Splitter::default())
    } else if exchange.asked.method == Some(Method::Listen)
        && head.status == StatusCode::OK
        && !head.headers.contains_key(CONTENT_LENGTH)
    {
        head.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        Framing::Lines(Lines::default())
    } else {
        return json::relay(exchange, filter, head, answer).await;
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers
        .insert(&PROXY_BUFFERING, HeaderValue::from_static("no"));
    Response::from_parts(
        head,
        Body::streaming(events::Events::new(exchange, filter, answer, framing)),
    )
}

/// Cookies, challenges, redirects and the upstream's own CORS stay behind.
fn keep_what_passes(exchange: &mut Exchange, filter: &ResponseFilter, headers: &mut HeaderMap) {
    let mut session = None;
    headers.retain(|name, value| match *name {
        CONTENT_TYPE | CONTENT_LENGTH | RETRY_AFTER | ALLOW => true,
        CACHE_CONTROL => {
            *value = HeaderValue::from_static("no-store, no-transform");
            true
        }
        _ if name == SESSION_HEADER => {
            session = Some(value.clone());
            false
        }
        _ => name == mirror::PROTOCOL_VERSION,
    });
    // Of two content types, a client might go by the one that the gateway did not.
    if headers.len() > headers.keys_len() {
        for (name, value) in &std::mem::take(headers) {
            headers.insert(name, value.clone());
        }
    }
    let (sealer, owner) = (&exchange.route.common.keys.sealer, &filter.identity.owner);
    let sealed = session.and_then(|id| sealer.seal(Sealed::Session, owner, id.as_bytes()));
    if let Some(sealed) = sealed.and_then(|sealed| HeaderValue::try_from(sealed).ok()) {
        if exchange.asked.method == Some(Method::Initialize) {
            exchange.note_session(sealed.as_bytes());
        }
        headers.insert(&SESSION_HEADER, sealed);
    }
}
