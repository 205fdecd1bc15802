//! W3C trace context, as it comes in and goes out in HTTP headers and in `_meta`.

use std::borrow::Cow;
use std::collections::HashMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_pep_wire::Message;
use mcp_pep_wire::json::{ObjectWriter, Splices, Value, quoted};
use opentelemetry::Context;
use opentelemetry::propagation::{Injector, TextMapPropagator};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::message::ParsedMessage;

pub(crate) static TRACE_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("traceparent"),
    HeaderName::from_static("tracestate"),
    HeaderName::from_static("baggage"),
];

/// Every hop must pass on this much `baggage`.
const MAX_CONTEXT_BYTES: usize = 8192;
const MAX_TRACESTATE_BYTES: usize = 512;
/// The lengths of the version, the trace id, the span id and the flags.
const TRACEPARENT_FIELD_LENGTHS: [usize; 4] = [2, 32, 16, 2];

/// Returns the span that a carrier names. `read` returns the carrier's value under a name.
pub(crate) fn remote_span<'a>(
    read: impl Fn(&HeaderName) -> Option<Cow<'a, str>>,
) -> Option<SpanContext> {
    let [parent_name, state_name, _] = &TRACE_HEADERS;
    let parent = read(parent_name)?;
    if !is_well_formed(&parent) {
        return None;
    }
    let mut carrier = HashMap::from([(parent_name.to_string(), parent.into_owned())]);
    if let Some(state) = read(state_name).filter(|state| state.len() <= MAX_TRACESTATE_BYTES) {
        carrier.insert(state_name.to_string(), state.into_owned());
    }
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    let span = context.span().span_context().clone();
    span.is_valid().then_some(span)
}

/// The propagator also takes a short or a signed id, and would so join a trace that nobody named.
fn is_well_formed(traceparent: &str) -> bool {
    let mut fields = traceparent.split('-');
    let is_hex = |field: &str| {
        field
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let has_its_fields = TRACEPARENT_FIELD_LENGTHS.into_iter().all(|length| {
        fields
            .next()
            .is_some_and(|field| field.len() == length && is_hex(field))
    });
    // Only a later version may have more fields.
    has_its_fields && (fields.next().is_none() || !traceparent.starts_with("00"))
}

/// A carrier that keeps only `traceparent`.
struct Traceparent(Option<String>);

impl Injector for Traceparent {
    fn set(&mut self, key: &str, value: String) {
        if key == "traceparent" {
            self.0 = Some(value);
        }
    }
}

/// Makes `span` the parent that the upstream sees, both in HTTP and in the message.
pub(super) fn inject(
    span: &SpanContext,
    message: Option<&ParsedMessage<'_>>,
    headers: &mut HeaderMap,
    splices: &mut Splices,
) {
    let [parent_name, state_name, baggage_name] = &TRACE_HEADERS;
    let mut carrier = Traceparent(None);
    let context = Context::new().with_remote_span_context(span.clone());
    TraceContextPropagator::new().inject_context(&context, &mut carrier);
    let Some(parent) = carrier.0 else {
        return;
    };

    if let Some(message) = message {
        if message.id.is_some() {
            splice_context(message.root(), message, &parent, headers, splices);
        }
        // An upstream that reads only HTTP must see the context that counted here.
        for name in [state_name, baggage_name] {
            if let Some(value) = header_from_meta(message, name) {
                headers.insert(name, value);
            }
        }
    }
    if let Ok(parent) = HeaderValue::try_from(parent) {
        headers.insert(parent_name, parent);
    }
}

fn header_from_meta(message: &Message<'_>, name: &HeaderName) -> Option<HeaderValue> {
    let text = message.meta?.get(name.as_str())?.text()?;
    if text.len() > MAX_CONTEXT_BYTES || !text.is_ascii() {
        return None;
    }
    HeaderValue::from_str(&text).ok()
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
    let mut added = ObjectWriter::with_capacity(2 * parent.len());
    if let Some(old) = in_meta("traceparent") {
        splices.replace(old, quoted(parent));
    } else {
        added.text("traceparent", parent);
    }
    let [_, state_name, baggage_name] = &TRACE_HEADERS;
    for name in [state_name, baggage_name] {
        if in_meta(name.as_str()).is_none()
            && let Some(value) = headers.get(name)
            && let Ok(text) = value.to_str()
        {
            added.text(name.as_str(), text);
        }
    }
    if !added.members().is_empty() {
        add_to_meta(root, message, added, splices);
    }
}

/// Adds members to `params._meta`. Either of the two may be absent or null.
fn add_to_meta(root: Value<'_>, message: &Message<'_>, added: ObjectWriter, splices: &mut Splices) {
    if let Some(meta) = message.meta {
        splices.insert(meta, added.members().to_owned());
        return;
    }
    let meta = added.finish();
    if let Some(params) = message.params {
        match params.get("_meta") {
            Some(null) => splices.replace(null, meta),
            None => splices.insert(params, format!(r#""_meta":{meta}"#)),
        }
    } else {
        match root.get("params") {
            Some(null) => splices.replace(null, format!(r#"{{"_meta":{meta}}}"#)),
            None => splices.insert(root, format!(r#""params":{{"_meta":{meta}}}"#)),
        }
    }
}
