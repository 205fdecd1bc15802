//! The last steps: planning the response, adding the credential, and sending the call.

use http::header::COOKIE;
use http::{Response, StatusCode};
use mcp_pep_common::net::{Body, json_response};
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::json::ObjectWriter;
use mcp_pep_wire::skim::ResponseKind;
use mcp_pep_wire::{Method, mirror};
use tokio::time::{Instant, timeout_at};

use super::draft::Draft;
use super::{Call, DecisionDetails, connect, member};
use crate::backend::{ClientSession, Principal};
use crate::cause::Cause;
use crate::clearance::{Allowed, Cleared, Recorded};
use crate::cookies;
use crate::deadline::Deadline;
use crate::error::BackendError;
use crate::ids::Answers;
use crate::in_flight::Permit;
use crate::recorder::{CallEnd, CallRecorder};
use crate::refusal::Refusal;
use crate::response::{
    Relay, ResponseFilter, ResponseObligations, ResponsePlan, StreamAuthorization,
};
use crate::transport::ResponseBody;

/// A call whose response has begun.
pub(super) struct Sent {
    response: Response<ResponseBody>,
    filter: Box<ResponseFilter>,
    authorization: Option<Box<StreamAuthorization>>,
    sent_at: Instant,
}

impl Sent {
    pub(super) fn relay(
        self,
        permit: Option<Permit>,
        recorder: Box<CallRecorder>,
        deadline: Deadline,
    ) -> impl Future<Output = Response<Body>> {
        let relay = Box::new(Relay {
            filter: self.filter,
            recorder,
            permit,
            deadline: deadline.at(),
            sent_at: self.sent_at,
            authorization: self.authorization,
            answered_by: None,
        });
        relay.respond(self.response)
    }
}

pub(super) fn plan_response(
    call: &Call<'_>,
    draft: &mut Draft,
    obligations: Option<Box<ResponseObligations>>,
    answers: Answers,
    cause: Cause,
    decision_details: Option<&DecisionDetails>,
    recorder: &CallRecorder,
) -> Box<ResponseFilter> {
    let backend = call.backend();
    let is_open_ended = call.is_open_ended();
    let mut session_headers = None;
    if !backend.settings.withheld.is_empty() {
        let mut headers = draft.head.headers.clone();
        headers.retain(|name, _| {
            name == mirror::SESSION_ID || name == mirror::PROTOCOL_VERSION || name == COOKIE
        });
        session_headers = Some(Box::new(headers));
    }
    let cause = match &answers {
        Answers::Resumed(request) => request.cause.clone(),
        _ => cause,
    };
    let mut filter = Box::new(ResponseFilter {
        context: call.context.clone(),
        caller: call.caller.clone(),
        request: recorder.request().clone(),
        plan: ResponsePlan::new(
            backend,
            call.message.map(|message| &**message),
            is_open_ended,
            obligations.as_deref(),
        ),
        owns_tasks: !is_open_ended
            && call
                .method()
                .is_some_and(|method| method != Method::ListTasks),
        obligations,
        answers,
        session: draft.session.take(),
        named_tasks: std::mem::take(&mut draft.named_tasks),
        session_headers,
        cause,
        shadow_summary: decision_details.and_then(|details| details.shadow_summary.clone()),
    });
    if filter.plan == ResponsePlan::Passthrough && filter.judges_answer() {
        filter.plan = ResponsePlan::Judge;
    }
    filter
}

/// Adds the server's credential and the trace context, and applies the edits to the judged bytes.
pub(super) async fn clear(
    call: &Call<'_>,
    recorded: Recorded,
    mut draft: Draft,
    recorder: &mut CallRecorder,
) -> Result<Cleared, Refusal> {
    let backend = call.backend();
    let principal = Principal::Caller(call.caller);
    let obtaining = backend.credentials.obtain(principal);
    let credential = call.deadline.before_send(obtaining).await?;
    let credential =
        credential.map_err(|error| connect::refusal_for(error, call.context, call.caller))?;
    recorder.trace_upstream(
        backend.upstream.url(),
        call.message,
        &mut draft.head.headers,
        &mut draft.splices,
    );
    // The credential comes last, so that nothing can replace it or copy it into the body.
    if let Some((name, value)) = credential {
        cookies::set_header(&mut draft.head.headers, &name, value);
    }
    let deadline = (!call.is_open_ended()).then_some(call.deadline.at());
    Ok(recorded.clear(draft.head, draft.splices, deadline))
}

/// Sends the call, and waits for the head of its response.
pub(super) async fn send(
    cleared: Cleared,
    mut filter: Box<ResponseFilter>,
    mut authorization: Option<Box<StreamAuthorization>>,
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<Sent, Refusal> {
    let sent_at = Instant::now();
    if sent_at >= deadline.at() {
        return Err(Refusal::OUT_OF_TIME);
    }
    recorder.note_sent(sent_at);
    let backend = filter.context.endpoint.backend.clone();
    let of_user = backend.settings.credential.of_user();
    let users_credential = of_user.and_then(|credential| cleared.header(&credential.header));
    let mut sent = false;
    let result = match &mut authorization {
        Some(authorization) if authorization.is_open_ended() => {
            Box::pin(
                authorization
                    .while_authorized(&mut filter, backend.upstream.send(cleared, &mut sent)),
            )
            .await?
        }
        _ => timeout_at(deadline.at(), backend.upstream.send(cleared, &mut sent))
            .await
            .map_err(|_| Refusal::UpstreamTimeout { sent })?,
    };
    if let Err(BackendError::CredentialRefused) = result {
        if let Some(refused) = &users_credential {
            let replacing = connect::after_refused(&filter.context, &filter.caller, refused);
            return Err(deadline.before_send_boxed(replacing).await?);
        }
        backend
            .credentials
            .invalidate(Principal::Caller(&filter.caller));
    }
    let response = result.inspect_err(|_| backend.health.note_failure())?;
    if filter.context.is_from_aggregate() && ClientSession::may_mean_ended(response.status()) {
        Box::pin(member::check_session(&filter)).await?;
    }
    Ok(Sent {
        response,
        filter,
        authorization,
        sent_at,
    })
}

/// Makes the response of a server that lists just what is pinned. It is filtered like any other.
pub(super) fn list_from_pins(
    call: &Call<'_>,
    section: Section,
    filter: Box<ResponseFilter>,
) -> Sent {
    let pins = call.backend().pins.as_ref();
    let mut result = ObjectWriter::default();
    result.json(
        section.key(),
        pins.map_or("[]", |pins| pins.as_list(section)),
    );
    Sent {
        response: ResponseBody::whole_json(filter.request.result(result)),
        filter,
        authorization: None,
        sent_at: Instant::now(),
    }
}

/// Answers a completion with no suggestions, or accepts a message that goes no further.
pub(super) async fn answer_locally(
    allowed: Allowed,
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<Response<Body>, Refusal> {
    let is_completion = allowed.is_empty_completion();
    allowed.record(recorder, deadline).await?;
    if !is_completion {
        recorder.finish(CallEnd::Status(StatusCode::ACCEPTED));
        return Ok(json_response(StatusCode::ACCEPTED, ""));
    }
    recorder.finish(CallEnd::Answered(ResponseKind::Result));
    let mut result = ObjectWriter::default();
    result.json("completion", r#"{"values":[],"hasMore":false}"#);
    Ok(json_response(
        StatusCode::OK,
        recorder.request().result(result),
    ))
}
