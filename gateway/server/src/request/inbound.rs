//! Reading a request: its head, its token, its body and its message.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, EXPECT};
use http::{HeaderMap, Request, request};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use mcp_pep_wire::json::Value;
use mcp_pep_wire::{Message, Method, mirror};
use tokio::time::{timeout, timeout_at};

use super::Exchange;
use crate::audit::truncated;
use crate::deadline::finish_by;
use crate::identity::{Cause, Identity, Presentation, Scheme};
use crate::refusal::Refusal;
use crate::store::Mode;
use crate::upstream::TIMEOUT_HEADER;

/// How long a refused request's body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Inbound {
    pub(super) head: request::Parts,
    body: Incoming,
    reading: Reading,
}

enum Reading {
    NotBegun,
    Begun,
    Done,
}

impl From<Request<Incoming>> for Inbound {
    fn from(request: Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        Self {
            head,
            body,
            reading: Reading::NotBegun,
        }
    }
}

impl Inbound {
    /// Closing a socket with unread bytes resets it, and the client would never see why it was refused.
    pub(super) fn discard_rest(mut self) {
        let is_on_its_way = match self.reading {
            Reading::NotBegun => !self.head.headers.contains_key(EXPECT),
            Reading::Begun => true,
            Reading::Done => false,
        };
        if is_on_its_way && !self.body.is_end_stream() {
            tokio::spawn(timeout(LINGER, async move {
                while let Some(Ok(_)) = self.body.frame().await {}
            }));
        }
    }
}

impl Exchange {
    pub(super) fn check_head(&mut self, request: &Inbound) -> Result<(), Refusal> {
        let headers = &request.head.headers;
        self.method_label = match request.head.method {
            http::Method::POST => "unknown",
            http::Method::GET => "GET",
            http::Method::DELETE => "DELETE",
            _ if self.route.common.allows_origin(headers) => return Err(Refusal::HttpMethod),
            _ => "unknown",
        };
        if !self.route.common.allows_origin(headers) {
            let origin = headers
                .get(http::header::ORIGIN)
                .and_then(|origin| origin.to_str().ok());
            self.audit_record
                .optional_text("origin", origin.map(truncated).as_deref());
            return Err(Refusal::Origin);
        }
        for value in headers.get_all(&TIMEOUT_HEADER) {
            let milliseconds = value.to_str().ok().and_then(|text| text.parse().ok());
            let milliseconds = milliseconds.ok_or(Refusal::BadHeader(
                "`X-Request-Timeout-Ms` must be a whole number of milliseconds.",
            ))?;
            self.shorten(Duration::from_millis(milliseconds));
        }
        Ok(())
    }

    pub(super) async fn authenticate(
        &mut self,
        request: &Inbound,
    ) -> Result<Arc<Identity>, Refusal> {
        let authenticator = &self.route.authenticator;
        let (scheme, token) = authenticator.credentials(&request.head.headers)?;
        self.asked.used_dpop = scheme == Scheme::Dpop;
        let identity = match authenticator.cached(token, self.now) {
            Some(identity) => identity,
            None => Box::pin(timeout_at(self.deadline, authenticator.verify(token)))
                .await
                .map_err(|_| Refusal::OUT_OF_TIME)??,
        };
        let shown = Presentation {
            scheme,
            method: &request.head.method,
            url: &self.route.metadata.resource,
            headers: &request.head.headers,
            certificate: self.peer.thumbprint(),
            requires_dpop: self.route.config.requires_dpop,
        };
        if let Some(steps) = identity.check_possession(&shown, self.now)? {
            let used = Box::pin(timeout_at(
                self.deadline,
                self.gateway.store.apply(steps, Mode::Commit),
            ))
            .await
            .map_err(|_| Refusal::OUT_OF_TIME)??;
            used.map_err(|_| identity.reject(Cause::BadProof, "this proof was used before"))?;
        }
        self.identity = Some(identity.clone());
        self.peer.note_caller(identity.tag);
        self.audit_record
            .extend(&identity.audit_fields)
            .optional_text("workload", self.peer.workload());
        Ok(identity)
    }

    pub(super) fn admit(&mut self, identity: &Identity, request: &Inbound) -> Result<(), Refusal> {
        let holder = (request.head.version < http::Version::HTTP_2).then_some(identity.tag);
        self.permit = Some(self.gateway.in_flight.enter(
            self.route.key,
            identity.owner,
            holder,
            self.limits(),
        )?);
        Ok(())
    }

    /// `None` for a GET or a DELETE, which carry no message.
    pub(super) async fn read_body(
        &mut self,
        request: &mut Inbound,
    ) -> Result<Option<Bytes>, Refusal> {
        if request.head.method != http::Method::POST {
            return if request.body.is_end_stream() {
                Ok(None)
            } else {
                Err(Refusal::BadHeader("Only a POST has a body."))
            };
        }
        if !is_plain_json(&request.head.headers) {
            return Err(Refusal::MediaType);
        }
        let limit = self.limits().request_size;
        let declared = usize::try_from(request.body.size_hint().lower())
            .ok()
            .filter(|length| *length <= limit);
        let declared = declared.ok_or(Refusal::TooLarge { limit })?;
        self.account_memory(declared)?;
        request.reading = Reading::Begun;
        let give_up_at = self.started + self.limits().body_timeout;
        let read = async {
            let mut whole = Vec::new();
            while let Some(frame) = request.body.frame().await {
                let frame =
                    frame.map_err(|_| Refusal::BadHeader("The request's body was cut short."))?;
                let Ok(chunk) = frame.into_data() else {
                    continue;
                };
                if whole.is_empty() && chunk.len() == declared && request.body.is_end_stream() {
                    return Ok(chunk);
                }
                let length = whole.len() + chunk.len();
                if length > limit {
                    return Err(Refusal::TooLarge { limit });
                }
                if length > whole.capacity() {
                    let room = if length <= declared {
                        declared
                    } else {
                        length.saturating_mul(2).min(limit)
                    };
                    self.account_memory(room)?;
                    whole.reserve_exact(room - whole.len());
                }
                whole.extend_from_slice(&chunk);
            }
            Ok(whole.into())
        };
        let body = finish_by(give_up_at, pin!(read))
            .await
            .map_err(|_| Refusal::SlowBody)??;
        request.reading = Reading::Done;
        // The token may have run out while the body came.
        self.now = jiff::Timestamp::now();
        Ok(Some(body))
    }

    pub(super) fn read_message<'a>(&mut self, root: Value<'a>) -> Result<Message<'a>, Refusal> {
        let message = Message::read(root);
        let id = message
            .as_ref()
            .map_or_else(|_| Message::id_of(root), |message| message.id);
        self.asked.id = id.map(|id| id.raw().into());
        let message = message?;
        (self.asked.method, self.method_label) = (Some(message.method), message.method.label());
        Ok(message)
    }

    /// Checks the mirrored headers and the version, and notes what the request is.
    pub(super) fn check_protocol(
        &mut self,
        request: &Inbound,
        message: Option<&Message<'_>>,
    ) -> Result<(), Refusal> {
        let headers = &request.head.headers;
        let checked = match message {
            Some(message) => mirror::check(headers, message),
            None => mirror::stated_version(headers)
                .map(|version| version.unwrap_or(mirror::UNSTATED_VERSION)),
        };
        let claimed = || {
            message
                .and_then(|message| message.version.as_deref())
                .or(mirror::stated_version(headers).ok()?)
        };
        self.describe(headers, message, checked.ok().or_else(claimed));
        let version = checked?;
        self.asked.stateless = mirror::is_stateless(version);
        let is_tool_call =
            |message: &&Message<'_>| message.method == Method::CallTool && !self.asked.stateless;
        self.asked.wants_task = message
            .filter(is_tool_call)
            .and_then(|message| message.params?.get("task"))
            .is_some();
        match &self.route.config.protocol_versions {
            Some(supported) if !supported.contains(&version) => Err(Refusal::Version {
                requested: truncated(version).into_owned(),
                supported: supported.clone(),
            }),
            _ => Ok(()),
        }
    }
}

/// Any other charset or coding would have the server decode what the gateway did not.
fn is_plain_json(headers: &HeaderMap) -> bool {
    let is_json = |text: &str| {
        let mut parts = text
            .split(';')
            .map(str::trim)
            .filter(|part| !part.is_empty());
        let is_utf8 = |part: &str| {
            ["charset=utf-8", "charset=\"utf-8\"", "charset=utf8"]
                .iter()
                .any(|form| part.eq_ignore_ascii_case(form))
        };
        parts
            .next()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("application/json"))
            && parts.all(is_utf8)
    };
    let mut types = headers.get_all(CONTENT_TYPE).into_iter();
    types
        .next()
        .is_some_and(|value| value == "application/json" || value.to_str().is_ok_and(is_json))
        && types.next().is_none()
        && headers
            .get_all(CONTENT_ENCODING)
            .iter()
            .all(|coding| coding == "identity")
}
