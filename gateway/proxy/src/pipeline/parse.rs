//! Parsing a body strictly, and comparing it with the headers that mirror it.

use bytes::Bytes;
use http::request::Parts;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::{Message, Method, mirror};

use super::version::{lowered_proposal, may_omit_version};
use crate::message::{JsonBody, ParsedMessage};
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;

pub(super) fn json<'a>(
    context: &RequestContext,
    body: Option<&'a Bytes>,
) -> Result<Option<JsonBody<'a>>, Refusal> {
    let Some(body) = body else { return Ok(None) };
    Ok(Some(JsonBody::parse(body, context.limits().json_depth)?))
}

pub(crate) fn message<'a>(
    json: Option<&'a JsonBody<'a>>,
    recorder: &mut CallRecorder,
) -> Result<Option<ParsedMessage<'a>>, Refusal> {
    let Some(json) = json else { return Ok(None) };
    match json.message() {
        Ok(message) => {
            recorder.note_message(message.id, Some(message.method));
            Ok(Some(message))
        }
        Err(fault) => {
            recorder.note_message(Message::id_of(json.root()), None);
            Err(fault.into())
        }
    }
}

/// Checks the mirrored headers and the version. Returns whether that version is stateless.
pub(super) fn check_protocol(
    context: &RequestContext,
    head: &Parts,
    message: Option<&ParsedMessage<'_>>,
    recorder: &mut CallRecorder,
) -> Result<bool, Refusal> {
    let message = message.map(|message| &**message);
    let headers = &head.headers;
    let checked = match message {
        Some(message) => mirror::check(headers, message),
        None => mirror::stated_version(headers)
            .map(|version| version.unwrap_or(mirror::DEFAULT_VERSION)),
    };
    let version = match checked {
        Ok(version) => version,
        Err(mismatch) => {
            let in_body = message.and_then(|message| message.version.as_deref());
            let in_header = mirror::stated_version(headers).unwrap_or(None);
            recorder.describe(headers, message, in_body.or(in_header));
            return Err(mismatch.into());
        }
    };
    recorder.describe(headers, message, Some(version));
    let stateless = mirror::is_stateless(version);
    recorder.note_protocol(stateless, !stateless && message.is_some_and(wants_task));

    let Some(supported) = &context.backend().settings.protocol_versions else {
        return Ok(stateless);
    };
    // An aggregate speaks to a member only in these revisions, whichever its client speaks.
    if context.is_from_aggregate() {
        return Ok(stateless);
    }
    if message.is_some_and(|message| lowered_proposal(supported, message).is_some()) {
        recorder.note_protocol(false, false);
        return Ok(false);
    }
    if !supported.contains(&version) && !may_omit_version(supported, headers, message) {
        return Err(Refusal::Version {
            requested: truncated(version).into_owned(),
            supported: supported.clone(),
        });
    }
    Ok(stateless)
}

fn wants_task(message: &Message<'_>) -> bool {
    message.method == Method::CallTool
        && message
            .params
            .is_some_and(|params| params.get("task").is_some())
}
