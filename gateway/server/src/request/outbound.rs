//! The request as the upstream will see it: MCP's own headers, and the server's own ids.

use std::pin::pin;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_pep_wire::json::{Splices, Value, quoted};
use mcp_pep_wire::{Message, Subject, mirror};
use opentelemetry::KeyValue;
use tokio::time::Instant;

use super::{Exchange, Inbound};
use crate::body::JSON;
use crate::credential::{Credential, Principal};
use crate::deadline::finish_by;
use crate::identity::Identity;
use crate::keys::{Owner, Sealed};
use crate::refusal::Refusal;
use crate::telemetry::TRACE_HEADERS;

pub(crate) static SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
pub(super) static BOTH_TYPES: HeaderValue =
    HeaderValue::from_static("application/json, text/event-stream");

pub(crate) struct Outbound {
    pub(crate) method: http::Method,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// `None` for a stream that stays open.
    pub(crate) deadline: Option<Instant>,
    pub(crate) owner: Owner,
    pub(crate) stateless: bool,
}

/// A call that still lacks its body, and the edits that the body needs.
pub(super) struct Draft {
    /// Boxed, since it is handed on several times.
    call: Box<Outbound>,
    pub(super) splices: Splices,
    /// The caller's `Last-Event-ID`, which never passes as it is.
    pub(super) last_event_id: Option<HeaderValue>,
}

impl Draft {
    pub(super) fn call(&self) -> &Outbound {
        &self.call
    }

    pub(super) fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.call.headers
    }

    pub(super) fn finish(
        mut self,
        body: Option<Bytes>,
        deadline: Option<Instant>,
    ) -> Box<Outbound> {
        let body = body.unwrap_or_default();
        self.call.body = if self.splices.is_empty() {
            body
        } else {
            self.splices.apply(&body).into()
        };
        self.call.deadline = deadline;
        self.call
    }
}

impl Exchange {
    /// Takes the request's headers, and opens the caller's session and task ids. Another caller's do not open.
    pub(super) fn unseal(
        &mut self,
        request: &mut Inbound,
        identity: &Identity,
        message: Option<&Message<'_>>,
    ) -> Result<Draft, Refusal> {
        let open = |kind, sealed: &[u8]| {
            self.route
                .common
                .keys
                .sealer
                .open(kind, &identity.owner, sealed)
        };
        let (method, mut headers) = (
            request.head.method.clone(),
            std::mem::take(&mut request.head.headers),
        );
        let last_event_id = if method == http::Method::GET {
            headers.remove("last-event-id")
        } else {
            None
        };
        if let Some(sealed) = self.keep_what_passes(&method, &mut headers)? {
            match open(Sealed::Session, sealed.as_bytes())
                .and_then(|id| HeaderValue::from_maybe_shared(Bytes::from(id)).ok())
            {
                Some(id) => _ = headers.insert(&SESSION_HEADER, id),
                // The stateless protocol says to ignore the header.
                None if self.asked.stateless && message.is_some() => {}
                None => return Err(Refusal::UnknownSession),
            }
        }
        let call = Outbound {
            method,
            headers,
            body: Bytes::new(),
            deadline: None,
            owner: identity.owner,
            stateless: self.asked.stateless,
        };
        let mut draft = Draft {
            call: call.into(),
            splices: Splices::default(),
            last_event_id,
        };
        for (message, sealed) in message
            .iter()
            .flat_map(|message| message.task_ids.iter().map(move |id| (message, *id)))
        {
            let text = sealed.text().ok_or(Refusal::UnknownTask)?;
            let id = open(Sealed::Task, text.as_bytes())
                .and_then(|id| String::from_utf8(id).ok())
                .ok_or(Refusal::UnknownTask)?;
            self.gateway.tasks.note(&identity.owner, &id);
            draft.splices.replace(sealed, quoted(&id));
            if matches!(&message.subject, Subject::Task(named) if *named == text)
                && draft.call.headers.contains_key(&mirror::NAME)
            {
                draft.call.headers.insert(
                    &mirror::NAME,
                    mirror::encode(&id).ok_or(Refusal::UnknownTask)?,
                );
            }
        }
        Ok(draft)
    }

    pub(super) async fn credential(&mut self, identity: &Identity) -> Result<Credential, Refusal> {
        let obtained = self
            .route
            .credentials
            .obtain(Principal::Caller(identity), self.now);
        finish_by(self.deadline, pin!(obtained))
            .await
            .map_err(|_| Refusal::OUT_OF_TIME)?
    }

    /// Returns the session id, which cannot pass as it is.
    fn keep_what_passes(
        &self,
        method: &http::Method,
        headers: &mut HeaderMap,
    ) -> Result<Option<HeaderValue>, Refusal> {
        let (is_post, mut accepts, mut sessions) =
            (method == http::Method::POST, false, Vec::new());
        headers.retain(|name, value| match name.as_str() {
            "mcp-protocol-version" => true,
            "mcp-method" | "mcp-name" => is_post,
            "mcp-session-id" => {
                sessions.push(value.clone());
                false
            }
            "content-type" if is_post => {
                *value = JSON.clone();
                true
            }
            "accept" => {
                let is_exact = !value.is_empty() && !value.as_bytes().contains(&b'*');
                accepts |= is_exact;
                is_exact
            }
            other => {
                other.starts_with("mcp-param-")
                    || TRACE_HEADERS.contains(name)
                    || self.route.config.pass_headers.contains(name)
            }
        });
        if !accepts {
            headers.insert(ACCEPT, BOTH_TYPES.clone());
        }
        match sessions.len() {
            0 | 1 => Ok(sessions.pop()),
            _ => Err(Refusal::BadHeader(
                "The Mcp-Session-Id header is sent twice.",
            )),
        }
    }

    pub(super) fn trace_upstream(
        &mut self,
        draft: &mut Draft,
        body: Option<(Value<'_>, &Message<'_>)>,
    ) {
        let address = || {
            let Some(url) = self.route.upstream.url() else {
                return Vec::new();
            };
            let port = i64::from(url.port_or_known_default().unwrap_or_default());
            vec![
                KeyValue::new(
                    "server.address",
                    url.host_str().unwrap_or_default().to_owned(),
                ),
                KeyValue::new("server.port", port),
            ]
        };
        let body = body.map(|(root, message)| (root, message, &mut draft.splices));
        self.trace.call_upstream(
            self.gateway.tracing.as_ref(),
            address,
            &mut draft.call.headers,
            body,
        );
    }
}
