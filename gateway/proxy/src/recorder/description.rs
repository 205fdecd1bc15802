//! What a request is, as the steps find it out.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use mcp_pep_audit::record::{CallerFields, Decision, Flattened, Text};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, Sealer};
use mcp_pep_auth::token::Scheme;
use mcp_pep_common::encoding::hex;
use mcp_pep_common::net::Peer;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{Context, Selection, Target};
use mcp_pep_wire::json::{Splices, Value};
use mcp_pep_wire::{Message, Method, Subject, mirror};
use opentelemetry::KeyValue;
use tokio::time::Instant;
use url::Url;

use super::CallRecorder;
use crate::message::ParsedMessage;
use crate::telemetry::{Trace, USUAL_ATTRIBUTES};

/// Records have this much of the end of a sealed session id: enough to join them by, and too
/// little to use.
const SESSION_TAIL_BYTES: usize = 12;

impl CallRecorder {
    pub(crate) fn note_http_method(&mut self, method: &http::Method) {
        match *method {
            http::Method::GET => self.method_label = "GET",
            http::Method::DELETE => self.method_label = "DELETE",
            http::Method::HEAD => self.method_label = "HEAD",
            _ => {}
        }
    }

    pub(crate) fn note_scheme(&mut self, scheme: Scheme) {
        self.request.used_dpop = scheme == Scheme::Dpop;
    }

    pub(crate) fn note_held_scopes(&mut self, scopes: Vec<String>) {
        self.request.held_scopes = scopes;
    }

    pub(crate) fn note_caller(&mut self, owner: Owner, fields: Arc<CallerFields>, peer: &Peer) {
        self.owner = Some(owner);
        self.note(|decision| {
            decision.caller = Flattened(Some(fields));
            decision.workload = peer.workload().map(Text::from);
        });
    }

    /// A malformed message may have an id and no method.
    pub(crate) fn note_message(&mut self, id: Option<Value<'_>>, method: Option<Method>) {
        self.request.id = id.map(|id| id.raw().into());
        self.request.method = method;
        if let Some(method) = method {
            self.method_label = method.label();
        }
    }

    pub(crate) fn note_protocol(&mut self, stateless: bool, wants_task: bool) {
        self.request.stateless = stateless;
        self.request.wants_task = wants_task;
    }

    /// Describes the request in its record, and starts its span. Only the first call counts.
    pub(crate) fn describe(
        &mut self,
        headers: &HeaderMap,
        message: Option<&Message<'_>>,
        version: Option<&str>,
    ) {
        let super::Stage::Undecided(decision) = &mut self.stage else {
            return;
        };
        if self.trace.is_some() {
            return;
        }
        decision.method = Text::const_new(self.method_label);
        decision.protocol = version.map(|version| truncated(version).into());
        if let Some(message) = message {
            describe_message(decision, message, &self.services.keys);
        }
        // Any other text in this header could be anything, a server's own session id included.
        if let Some(session) = headers.get(&mirror::SESSION_ID)
            && Sealer::might_be_sealed(session.as_bytes())
        {
            decision.session = session_tail(session);
        }
        let trace = Trace::begin(
            self.services.tracer.as_ref(),
            headers,
            message.and_then(|message| message.meta),
            || self.started.elapsed(),
            || describe_span(decision, message.and_then(|message| message.id)),
        );
        decision.trace_id = trace.id.map(|id| hex(id.to_bytes()).into());
        self.trace = Some(trace);
    }

    /// Adds what the policy makes of the target, and the values that its rules read.
    pub(crate) fn note_selection(
        &mut self,
        target: Target<'_>,
        selection: &Selection<'_>,
        context: &Context<'_>,
    ) {
        let super::Stage::Undecided(decision) = &mut self.stage else {
            return;
        };
        let keys = &self.services.keys;
        match target {
            Target::Tool(_) => self.tool_label = selection.pattern().map(Into::into),
            Target::Resource(uri) => {
                decision.resource = Some(match selection.pattern() {
                    Some(pattern) => pattern.into(),
                    None => format!("{}:", truncated(&uri.scheme().unwrap_or_default())).into(),
                });
                decision.uri = Some(keys.pseudonym(uri.as_str()).into());
            }
            Target::Prompt(_) | Target::Method(_) => {}
        }
        decision.set_values(selection, context, keys);
    }

    /// Starts the client span, and makes it the parent that the upstream sees.
    pub(crate) fn trace_upstream(
        &mut self,
        url: Option<&Url>,
        message: Option<&ParsedMessage<'_>>,
        headers: &mut HeaderMap,
        splices: &mut Splices,
    ) {
        let address = || {
            let host = url?.host_str().unwrap_or_default();
            let port = url?.port_or_known_default().unwrap_or_default();
            Some([
                KeyValue::new("server.address", host.to_owned()),
                KeyValue::new("server.port", i64::from(port)),
            ])
        };
        if let Some(trace) = &mut self.trace {
            trace.call_upstream(
                self.services.tracer.as_ref(),
                address,
                message,
                headers,
                splices,
            );
        }
    }

    pub(crate) fn note_sent(&mut self, time: Instant) {
        self.sent_at = Some(time);
    }

    pub(crate) fn note_new_session(&mut self, sealed: &HeaderValue) {
        self.new_session = session_tail(sealed);
    }
}

fn session_tail(sealed: &HeaderValue) -> Option<Text> {
    Text::from_utf8(sealed.as_bytes().last_chunk::<SESSION_TAIL_BYTES>()?).ok()
}

fn describe_message(decision: &mut Decision, message: &Message<'_>, keys: &Keys) {
    if message.method == Method::Extension {
        decision.method = truncated(&message.method_name).into();
    }
    match &message.subject {
        Subject::Tool(name) => decision.tool = Some(truncated(name).into()),
        Subject::Prompt(name) | Subject::PromptArgument { prompt: name, .. } => {
            decision.prompt = Some(truncated(name).into())
        }
        Subject::Resources(uris) => decision.set_subscriptions(uris, keys),
        _ => {}
    }
    if let Some(info) = message.client_info() {
        let text = |key| Some(Text::from(truncated(&info.get(key)?.text()?)));
        decision.client_name = text("name");
        decision.client_version = text("version");
    }
}

/// Returns the span's name and attributes, in the MCP conventions.
fn describe_span(decision: &Decision, id: Option<Value<'_>>) -> (String, Vec<KeyValue>) {
    let mut attributes = Vec::with_capacity(USUAL_ATTRIBUTES);
    attributes.push(attribute("mcp.method.name", &decision.method));
    attributes.push(KeyValue::new("network.transport", "tcp"));
    if let Some(version) = &decision.protocol {
        attributes.push(attribute("mcp.protocol.version", version));
    }
    if let Some(id) = id {
        let id = id.text().unwrap_or(id.raw().into());
        attributes.push(attribute("jsonrpc.request.id", &truncated(&id)));
    }
    if let Some(tool) = &decision.tool {
        attributes.push(attribute("gen_ai.tool.name", tool));
        attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
    }
    if let Some(prompt) = &decision.prompt {
        attributes.push(attribute("gen_ai.prompt.name", prompt));
    }
    let name = match decision.tool.as_ref().or(decision.prompt.as_ref()) {
        Some(target) => [decision.method.as_str(), " ", target].concat(),
        None => decision.method.as_str().to_owned(),
    };
    (name, attributes)
}

pub(super) fn attribute(key: &'static str, text: &str) -> KeyValue {
    KeyValue::new(key, text.to_owned())
}
