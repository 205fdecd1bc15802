//! One request from its arrival to the end of its answer, and what is learnt of it on the way.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use http::HeaderMap;
use jiff::Timestamp;
use mcp_pep_policy::{Context, Target};
use mcp_pep_wire::json::Value;
use mcp_pep_wire::{Message, Method, Subject};
use opentelemetry::KeyValue;
use tokio::time::Instant;

use super::SESSION_HEADER;
use super::outcome::Stage;
use super::reservation::Reservations;
use crate::audit::{LongLists, note_subscriptions, truncated};
use crate::config::Limits;
use crate::encoding::unique_id;
use crate::gateway::Gateway;
use crate::identity::Identity;
use crate::keys::Sealer;
use crate::limits::Permit;
use crate::listener::Peer;
use crate::refusal::{Refusal, RequestInfo};
use crate::snapshot::Route;
use crate::telemetry::Trace;
use mcp_pep_wire::json::ObjectWriter;

/// The end of a sealed session id: enough to join records by, too little to use.
const SESSION_TAIL: usize = 12;

/// Once a call is allowed, dropping this records its outcome, however it ended.
pub(crate) struct Exchange {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) route: Arc<Route>,
    pub(crate) peer: Arc<Peer>,
    pub(crate) asked: RequestInfo,
    pub(crate) deadline: Instant,
    pub(super) started: Instant,
    pub(crate) sent_at: Option<Instant>,
    pub(super) now: Timestamp,
    pub(super) permit: Option<Permit>,
    /// Set once the caller is authenticated.
    pub(super) identity: Option<Arc<Identity>>,
    /// Whether the call changed something although it is refused, and so is never just counted.
    pub(super) needs_own_record: bool,
    pub(super) stage: Stage,
    pub(super) reservations: Reservations,
    /// The members of the record being put together: the decision, and then the outcome.
    pub(super) audit_record: ObjectWriter,
    pub(super) long_lists: Option<Box<LongLists>>,
    pub(super) method_label: &'static str,
    pub(super) tool_label: Option<CompactString>,
    pub(super) trace: Trace,
    is_described: bool,
}

impl Exchange {
    /// Boxed, since it is handed on several times.
    pub(super) fn new(gateway: Arc<Gateway>, route: Arc<Route>, peer: Arc<Peer>) -> Box<Self> {
        let (started, call_id) = (Instant::now(), unique_id());
        let mut audit_record = ObjectWriter::with_capacity(768);
        audit_record
            .word("call_id", &call_id)
            .extend(&route.audit_fields)
            .word("address", &peer.address);
        let limits = &route.common.limits;
        peer.busy_until(started + route.config.timeout.max(limits.body_timeout));
        Box::new(Self {
            deadline: started + route.config.timeout,
            asked: RequestInfo {
                call_id,
                ..RequestInfo::default()
            },
            sent_at: None,
            now: Timestamp::now(),
            permit: None,
            identity: None,
            needs_own_record: false,
            long_lists: None,
            stage: Stage::Arriving,
            reservations: Reservations::default(),
            method_label: "unknown",
            tool_label: None,
            trace: Trace::default(),
            is_described: false,
            gateway,
            route,
            peer,
            started,
            audit_record,
        })
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.route.common.limits
    }

    pub(crate) fn context<'a>(&'a self, identity: &'a Identity) -> Context<'a> {
        Context {
            caller: &identity.caller,
            workload: self.peer.workload(),
            now: Timestamp::now(),
        }
    }

    pub(super) fn shorten(&mut self, timeout: Duration) {
        self.deadline = self
            .started
            .checked_add(timeout)
            .map_or(self.deadline, |end| end.min(self.deadline));
    }

    /// Says how many bytes this call holds in memory now.
    pub(crate) fn account_memory(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.permit.as_mut().map_or(Ok(()), |permit| {
            permit.account_memory(bytes, &self.route.common.limits)
        })
    }

    /// A subscription's URIs stay in memory for as long as it lasts, to be judged again after a reload.
    pub(super) fn keep_subscriptions(
        &mut self,
        message: Option<&Message<'_>>,
    ) -> Result<(), Refusal> {
        let (Some(Subject::Resources(uris)), Some(permit)) =
            (message.map(|message| &message.subject), &mut self.permit)
        else {
            return Ok(());
        };
        let bytes = uris
            .iter()
            .map(|uri| uri.len() + 2 * size_of::<String>())
            .sum();
        permit.keep(bytes, &self.route.common.limits)
    }

    /// Says how many bytes of its answer this call holds in memory now.
    pub(crate) fn account_response(&mut self, bytes: usize) -> Result<(), Refusal> {
        let (limit, server) = (self.limits().answer_size, self.route.config.name.as_str());
        if bytes > limit {
            tracing::warn!(server, limit, "an answer is larger than limits.answer_size");
            return Err(Refusal::AnswerTooLarge { limit });
        }
        self.account_memory(bytes).map_err(|_| {
            self.route
                .upstream
                .unusable(true, "there is no room for it under limits.buffered")
        })
    }

    pub(crate) fn take_permit(&mut self) -> Option<Permit> {
        self.permit.take()
    }

    pub(crate) fn note_session(&mut self, sealed: &[u8]) {
        let tail = sealed
            .last_chunk::<SESSION_TAIL>()
            .and_then(|tail| str::from_utf8(tail).ok());
        self.audit_record.optional_text("session", tail);
    }

    /// Notes what the request is, for its record and its span. Only the first call counts.
    pub(super) fn describe(
        &mut self,
        headers: &HeaderMap,
        message: Option<&Message<'_>>,
        version: Option<&str>,
    ) {
        if std::mem::replace(&mut self.is_described, true) {
            return;
        }
        let method = message
            .filter(|message| message.method == Method::Extension)
            .map(|message| truncated(&message.method_name));
        let method = method.as_deref().unwrap_or(self.method_label);
        let named = match message.map(|message| &message.subject) {
            Some(Subject::Tool(name)) => Some(("tool", "gen_ai.tool.name", truncated(name))),
            Some(Subject::Prompt(name) | Subject::PromptArgument { prompt: name, .. }) => {
                Some(("prompt", "gen_ai.prompt.name", truncated(name)))
            }
            _ => None,
        };
        let version = version.map(truncated);
        self.audit_record
            .text("method", method)
            .optional_text("protocol", version.as_deref());
        if let Some((key, _, name)) = &named {
            self.audit_record.text(key, name);
        }
        if let Some(Subject::Resources(uris)) = message.map(|message| &message.subject) {
            self.long_lists =
                note_subscriptions(&mut self.audit_record, uris, &self.route.common.keys)
                    .map(Box::new);
        }
        if let Some(info) = message.and_then(Message::client_info) {
            for (key, name) in [("client_name", "name"), ("client_version", "version")] {
                self.audit_record.optional_text(
                    key,
                    info.get(name)
                        .and_then(Value::text)
                        .as_deref()
                        .map(truncated)
                        .as_deref(),
                );
            }
        }
        // Any other text in this header could be anything, a server's own session id included.
        if let Some(session) = headers
            .get(&SESSION_HEADER)
            .filter(|id| Sealer::might_be_sealed(id.as_bytes()))
        {
            self.note_session(session.as_bytes());
        }
        let span = || {
            let mut attributes = vec![
                KeyValue::new("mcp.method.name", method.to_owned()),
                KeyValue::new("network.transport", "tcp"),
            ];
            attributes.extend(
                version.map(|version| KeyValue::new("mcp.protocol.version", version.into_owned())),
            );
            let id = message
                .and_then(|message| message.id)
                .map(|id| id.text().unwrap_or(id.raw().into()));
            attributes.extend(
                id.map(|id| KeyValue::new("jsonrpc.request.id", truncated(&id).into_owned())),
            );
            let Some((key, attribute, name)) = named else {
                return (method.to_owned(), attributes);
            };
            attributes.push(KeyValue::new(attribute, name.to_string()));
            attributes.extend(
                (key == "tool").then(|| KeyValue::new("gen_ai.operation.name", "execute_tool")),
            );
            (format!("{method} {name}"), attributes)
        };
        let meta = message.and_then(|message| message.meta);
        self.trace = Trace::begin(
            self.gateway.tracing.as_ref(),
            headers,
            meta,
            || self.started.elapsed(),
            span,
        );
        if let Some(id) = self.trace.id {
            self.audit_record
                .text("trace_id", &crate::encoding::hex(id.to_bytes()));
        }
    }

    /// A resource is named by the policy's pattern for it, since its URI may hold personal data.
    pub(super) fn note_target(&mut self, target: Target<'_>, pattern: Option<&str>) {
        match target {
            Target::Tool(_) => self.tool_label = pattern.map(Into::into),
            Target::Resource(uri) => {
                let scheme = || format!("{}:", truncated(&uri.scheme().unwrap_or_default()));
                self.audit_record
                    .text("resource", &pattern.map_or_else(scheme, str::to_owned));
                self.audit_record
                    .text("uri", &self.route.common.keys.pseudonym(uri.as_str()));
            }
            Target::Prompt(_) | Target::Method(_) => {}
        }
    }
}
