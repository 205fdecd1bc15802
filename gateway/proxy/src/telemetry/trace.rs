//! OpenTelemetry spans in the MCP conventions.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use mcp_pep_wire::json::{Splices, Value};
use opentelemetry::trace::{
    Link, Span as _, SpanBuilder, SpanKind, Status, TraceContextExt, TraceId, Tracer,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{SdkTracer, Span};

use super::TRACE_HEADERS;
use super::propagation::{inject, remote_span};
use crate::message::ParsedMessage;

/// A span of an allowed call has at most this many attributes.
pub(crate) const USUAL_ATTRIBUTES: usize = 10;

/// A span's `error.type`.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Code(i32),
    Named(&'static str),
}

/// One call's trace id, and its spans if they are exported.
#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) id: Option<TraceId>,
    spans: Option<Box<Spans>>,
}

struct Spans {
    name: String,
    /// What the server span and the client span both say.
    common_attributes: Vec<KeyValue>,
    /// Whether HTTP named another trace than `_meta`, so that its `tracestate` is not this one's.
    http_has_other_trace: bool,
    server: Span,
    client: Option<Span>,
}

impl Trace {
    /// The parent comes from `_meta`, else from HTTP. `describe` gives the span's name and attributes.
    pub(crate) fn begin(
        tracer: Option<&SdkTracer>,
        headers: &HeaderMap,
        meta: Option<Value<'_>>,
        age: impl FnOnce() -> Duration,
        describe: impl FnOnce() -> (String, Vec<KeyValue>),
    ) -> Self {
        let in_meta = remote_span(|name| meta?.get(name.as_str())?.text());
        let in_http = remote_span(|name| headers.get(name)?.to_str().ok().map(Cow::Borrowed));
        let Some(tracer) = tracer else {
            return Self {
                id: in_meta.or(in_http).map(|parent| parent.trace_id()),
                spans: None,
            };
        };
        let (name, common_attributes) = describe();
        let mut links = Vec::new();
        let mut http_has_other_trace = false;
        // A span that HTTP names, and that is not the parent, becomes a link.
        if let Some(parent) = &in_meta
            && let Some(ambient) = &in_http
        {
            http_has_other_trace = parent.trace_id() != ambient.trace_id();
            if http_has_other_trace || parent.span_id() != ambient.span_id() {
                links.push(Link::with_context(ambient.clone()));
            }
        }
        let parent = match in_meta.or(in_http) {
            Some(parent) => Context::new().with_remote_span_context(parent),
            None => Context::new(),
        };
        let mut attributes = Vec::with_capacity(USUAL_ATTRIBUTES);
        attributes.extend_from_slice(&common_attributes);
        let span = SpanBuilder::from_name(name.clone())
            .with_kind(SpanKind::Server)
            .with_start_time(SystemTime::now() - age())
            .with_links(links)
            .with_attributes(attributes);
        let server = tracer.build_with_context(span, &parent);
        Self {
            id: Some(server.span_context().trace_id()),
            spans: Some(Box::new(Spans {
                name,
                common_attributes,
                http_has_other_trace,
                server,
                client: None,
            })),
        }
    }

    /// Adds attributes to the server span. They are made only if the span is sampled.
    pub(crate) fn note<A>(&mut self, attributes: impl FnOnce() -> A)
    where
        A: IntoIterator<Item = KeyValue>,
    {
        if let Some(spans) = &mut self.spans
            && spans.server.is_recording()
        {
            spans.server.set_attributes(attributes());
        }
    }

    /// Starts the client span, and makes it the parent that the upstream sees.
    pub(crate) fn call_upstream(
        &mut self,
        tracer: Option<&SdkTracer>,
        address: impl FnOnce() -> Option<[KeyValue; 2]>,
        message: Option<&ParsedMessage<'_>>,
        headers: &mut HeaderMap,
        splices: &mut Splices,
    ) {
        let (Some(spans), Some(tracer)) = (&mut self.spans, tracer) else {
            return;
        };
        let mut attributes = std::mem::take(&mut spans.common_attributes);
        if let Some(address) = address() {
            attributes.extend(address);
        }
        let span = SpanBuilder::from_name(std::mem::take(&mut spans.name))
            .with_kind(SpanKind::Client)
            .with_attributes(attributes);
        let parent = Context::new().with_remote_span_context(spans.server.span_context().clone());
        let client = tracer.build_with_context(span, &parent);
        if spans.http_has_other_trace {
            let [_, state, _] = &TRACE_HEADERS;
            headers.remove(state);
        }
        inject(client.span_context(), message, headers, splices);
        spans.client = Some(client);
    }

    /// Ends the spans. `failures` gives what the caller was told, and what came of the upstream.
    pub(crate) fn end(&mut self, failures: impl FnOnce() -> (Option<Failure>, Option<Failure>)) {
        let Some(spans) = self.spans.take() else {
            return;
        };
        let (server_failure, client_failure) = failures();
        if let Some(client) = spans.client {
            end_span(client, client_failure);
        }
        end_span(spans.server, server_failure);
    }
}

fn end_span(mut span: Span, failure: Option<Failure>) {
    match failure {
        Some(Failure::Named(name)) => span.set_attribute(KeyValue::new("error.type", name)),
        Some(Failure::Code(code)) => {
            span.set_attribute(KeyValue::new("error.type", code.to_string()));
            span.set_attribute(KeyValue::new("rpc.response.status_code", code.to_string()));
        }
        None => {}
    }
    if failure.is_some() {
        span.set_status(Status::error(""));
    }
    span.end();
}
