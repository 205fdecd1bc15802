//! Replacing a request's id on its way to an HTTP server, and following that in cancellations and
//! resumed streams.

use http::{HeaderName, HeaderValue};
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::{Splices, Value};
use mcp_pep_wire::{Method, mirror};

use super::Call;
use super::draft::Draft;

use crate::cause::Cause;
use crate::ids::{Answers, RequestIds, event_id, upstream_id};
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::settings::UpstreamConfig;

static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// Returns whose answers the response may carry.
pub(super) async fn replace(
    call: &Call<'_>,
    draft: &mut Draft,
    cause: &Cause,
    recorder: &mut CallRecorder,
) -> Result<Answers, Refusal> {
    // A stdio server's process gets ids of its own anyway.
    if call.backend().upstream.url().is_none() {
        return Ok(Answers::Unchanged);
    }
    let session = draft.head.headers.get(&mirror::SESSION_ID).cloned();
    if call.http_method == http::Method::GET {
        return resume(call, session, draft, recorder);
    }
    // The stateless revision has neither cancellations nor resumption.
    if call.stateless && session.is_none() {
        return Ok(Answers::Unchanged);
    }
    let Some(message) = call.message else {
        return Ok(Answers::Unchanged);
    };
    if message.method == Method::Cancelled
        && let Some(params) = message.params
    {
        Box::pin(redirect_cancellation(
            call,
            params,
            session.as_ref(),
            &mut draft.splices,
        ))
        .await;
    }
    let Some(id) = message.id else {
        return Ok(Answers::Unchanged);
    };
    let call_id = &call.context.call_id;
    draft
        .splices
        .replace(id, upstream_id(call_id, takes_integer_ids(call)));
    let ids = RequestIds {
        call_id: call_id.clone(),
        client_id: id.raw().into(),
        cause: cause.clone(),
    };
    let open_call =
        call.context
            .proxy
            .open_calls
            .open(*call.owner(), session, ids, call.deadline.at());
    Ok(Answers::Own(Box::new(open_call)))
}

fn takes_integer_ids(call: &Call<'_>) -> bool {
    matches!(&call.backend().settings.upstream, UpstreamConfig::Http(http) if http.takes_integer_ids)
}

fn resume(
    call: &Call<'_>,
    session: Option<HeaderValue>,
    draft: &mut Draft,
    recorder: &mut CallRecorder,
) -> Result<Answers, Refusal> {
    let Some(sealed) = draft.last_event_id.take() else {
        return Ok(Answers::Standalone(session));
    };
    let resumption = event_id::open(
        &call.context.keys().sealer,
        call.owner(),
        call.context.policy(),
        sealed.as_bytes(),
    )
    .map_err(|_| Refusal::BadHeader("This `Last-Event-ID` was not given to you."))?;
    let Some(resumption) = resumption else {
        return Ok(Answers::Standalone(session));
    };
    recorder.note(|decision| decision.resumes = Some(resumption.request.call_id.clone()));
    draft
        .head
        .headers
        .insert(&LAST_EVENT_ID, resumption.event_id);
    Ok(Answers::Resumed(Box::new(resumption.request)))
}

async fn redirect_cancellation(
    call: &Call<'_>,
    params: Value<'_>,
    session: Option<&HeaderValue>,
    splices: &mut Splices,
) {
    splices.retain_members(params, |key| {
        key == "requestId" || !resembles(key, "requestId")
    });
    let Some(cancelled) = params.get("requestId") else {
        return;
    };
    let context = call.context;
    let open_calls = &context.proxy.open_calls;
    let found = open_calls
        .find(
            context.store(),
            context.keys(),
            call.owner(),
            session,
            cancelled.raw(),
        )
        .await;
    // No request has the id of the cancellation itself, so the server then ignores it.
    splices.replace(
        cancelled,
        upstream_id(
            found.as_ref().unwrap_or(&context.call_id),
            takes_integer_ids(call),
        ),
    );
}
