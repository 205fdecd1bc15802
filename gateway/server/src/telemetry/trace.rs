//! OpenTelemetry spans in the MCP conventions, and W3C trace context.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_pep_wire::Message;
use mcp_pep_wire::json::{Splices, Value, quoted};
use opentelemetry::trace::{
    Link, Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status, TraceContextExt,
    TraceFlags, TraceId, Tracer,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::Span;

use super::Tracing;
use mcp_pep_wire::json::ObjectWriter;

pub(crate) static TRACE_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("traceparent"),
    HeaderName::from_static("tracestate"),
    HeaderName::from_static("baggage"),
];

/// The size of `baggage` that every hop must pass on.
const MAX_CONTEXT_BYTES: usize = 8192;

/// A span's `error.type`.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Code(i32),
    Named(&'static str),
}

/// One call's place in a trace.
#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) id: Option<TraceId>,
    spans: Option<Box<Spans>>,
}

struct Spans {
    name: String,
    /// What the server span and the client span both say.
    shared: Vec<KeyValue>,
    /// Whether HTTP named another trace than `_meta`, so that its `tracestate` is not this one's.
    http_is_foreign: bool,
    server: Span,
    client: Option<Span>,
}

impl Trace {
    /// The parent comes from `_meta`, else from HTTP. `describe` gives the span's name and attributes.
    pub(crate) fn begin(
        tracing: Option<&Tracing>,
        headers: &HeaderMap,
        meta: Option<Value<'_>>,
        age: impl FnOnce() -> Duration,
        describe: impl FnOnce() -> (String, Vec<KeyValue>),
    ) -> Self {
        let in_meta = remote_span(|name| meta?.get(name.as_str())?.text());
        let in_http = remote_span(|name| headers.get(name)?.to_str().ok().map(Cow::Borrowed));
        let Some(Tracing { tracer, .. }) = tracing else {
            return Self {
                id: in_meta.or(in_http).map(|parent| parent.trace_id()),
                spans: None,
            };
        };
        let (name, shared) = describe();
        let is_another = |ambient: &SpanContext| {
            in_meta.as_ref().is_some_and(|parent| {
                (parent.trace_id(), parent.span_id()) != (ambient.trace_id(), ambient.span_id())
            })
        };
        let ambient = in_http.clone().filter(is_another);
        let http_is_foreign = in_meta
            .as_ref()
            .zip(in_http.as_ref())
            .is_some_and(|(meta, http)| meta.trace_id() != http.trace_id());
        let parent = in_meta.or(in_http).map_or_else(Context::new, |parent| {
            Context::new().with_remote_span_context(parent)
        });
        let span = SpanBuilder::from_name(name.clone())
            .with_kind(SpanKind::Server)
            .with_start_time(SystemTime::now() - age())
            .with_links(ambient.into_iter().map(Link::with_context).collect())
            .with_attributes(shared.clone());
        let server = tracer.build_with_context(span, &parent);
        Self {
            id: Some(server.span_context().trace_id()),
            spans: Some(Box::new(Spans {
                name,
                shared,
                http_is_foreign,
                server,
                client: None,
            })),
        }
    }

    pub(crate) fn note(&mut self, attributes: impl FnOnce() -> Vec<KeyValue>) {
        if let Some(spans) = &mut self.spans {
            spans.server.set_attributes(attributes());
        }
    }

    /// Starts the client span, and makes it the parent that the upstream sees.
    pub(crate) fn call_upstream(
        &mut self,
        tracing: Option<&Tracing>,
        address: impl FnOnce() -> Vec<KeyValue>,
        headers: &mut HeaderMap,
        body: Option<(Value<'_>, &Message<'_>, &mut Splices)>,
    ) {
        let (Some(spans), Some(Tracing { tracer, .. })) = (&mut self.spans, tracing) else {
            return;
        };
        let attributes = std::mem::take(&mut spans.shared)
            .into_iter()
            .chain(address());
        let span = SpanBuilder::from_name(std::mem::take(&mut spans.name))
            .with_kind(SpanKind::Client)
            .with_attributes(attributes);
        let client = tracer.build_with_context(
            span,
            &Context::new().with_remote_span_context(spans.server.span_context().clone()),
        );
        let own = client.span_context();
        let parent = format!(
            "00-{}-{}-{:02x}",
            own.trace_id(),
            own.span_id(),
            own.trace_flags() & TraceFlags::SAMPLED
        );
        spans.client = Some(client);
        let [parent_header, state, baggage] = &TRACE_HEADERS;
        if spans.http_is_foreign {
            headers.remove(state);
        }
        if let Some((root, message, splices)) = body {
            if message.id.is_some() {
                splice_context(root, message, &parent, headers, splices);
            }
            // An upstream that reads only HTTP must see the context that counted here.
            for name in [state, baggage] {
                let text = message
                    .meta
                    .and_then(|meta| meta.get(name.as_str())?.text());
                let text = text.filter(|text| text.len() <= MAX_CONTEXT_BYTES && text.is_ascii());
                if let Some(value) = text.and_then(|text| HeaderValue::from_str(&text).ok()) {
                    headers.insert(name, value);
                }
            }
        }
        if let Ok(parent) = HeaderValue::try_from(parent) {
            headers.insert(parent_header, parent);
        }
    }

    /// `failures` gives what the caller was told, and what came of the upstream.
    pub(crate) fn end(&mut self, failures: impl FnOnce() -> (Option<Failure>, Option<Failure>)) {
        let Some(spans) = self.spans.take() else {
            return;
        };
        let (told, upstream) = failures();
        for (mut span, failure) in spans
            .client
            .map(|span| (span, upstream))
            .into_iter()
            .chain([(spans.server, told)])
        {
            match failure {
                Some(Failure::Named(name)) => span.set_attribute(KeyValue::new("error.type", name)),
                Some(Failure::Code(code)) => span.set_attributes(
                    ["error.type", "rpc.response.status_code"]
                        .map(|key| KeyValue::new(key, code.to_string())),
                ),
                None => {}
            }
            span.set_status(failure.map_or(Status::Unset, |_| Status::error("")));
            span.end();
        }
    }
}

fn remote_span<'a>(read: impl Fn(&HeaderName) -> Option<Cow<'a, str>>) -> Option<SpanContext> {
    let [parent, state, _] = &TRACE_HEADERS;
    let parent = read(parent)?;
    let is_hex = |part: &&str| {
        part.bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let mut parts = parent.split('-');
    let mut next = |length| {
        parts
            .next()
            .filter(|part| part.len() == length)
            .filter(is_hex)
    };
    next(2).filter(|version| *version != "ff" && (*version != "00" || parent.len() == 55))?;
    let (trace, span) = (
        TraceId::from_hex(next(32)?).ok()?,
        SpanId::from_hex(next(16)?).ok()?,
    );
    let flags = TraceFlags::new(u8::from_str_radix(next(2)?, 16).ok()?);
    let state = read(state)
        .filter(|state| state.len() <= 512)
        .and_then(|state| state.parse().ok())
        .unwrap_or_default();
    Some(SpanContext::new(trace, span, flags, true, state)).filter(SpanContext::is_valid)
}

/// Puts `parent` in `params._meta`, with whatever context came only over HTTP.
fn splice_context(
    root: Value<'_>,
    message: &Message<'_>,
    parent: &str,
    headers: &HeaderMap,
    splices: &mut Splices,
) {
    let in_meta = |name: &str| message.meta?.get(name);
    let mut added = ObjectWriter::default();
    match in_meta("traceparent") {
        Some(old) => splices.replace(old, quoted(parent)),
        None => _ = added.text("traceparent", parent),
    }
    for name in TRACE_HEADERS
        .iter()
        .skip(1)
        .filter(|name| in_meta(name.as_str()).is_none())
    {
        added.optional_text(
            name.as_str(),
            headers.get(name).and_then(|value| value.to_str().ok()),
        );
    }
    let null_meta = message.params.and_then(|params| params.get("_meta"));
    match (message.meta, null_meta, message.params, root.get("params")) {
        _ if added.members().is_empty() => {}
        (Some(meta), ..) => splices.insert(meta, added.members().to_owned()),
        (None, Some(null), ..) => splices.replace(null, added.finish()),
        (None, None, Some(params), _) => {
            splices.insert(params, format!(r#""_meta":{}"#, added.finish()))
        }
        (None, None, None, Some(null)) => {
            splices.replace(null, format!(r#"{{"_meta":{}}}"#, added.finish()))
        }
        (None, None, None, None) => {
            splices.insert(root, format!(r#""params":{{"_meta":{}}}"#, added.finish()))
        }
    }
}
