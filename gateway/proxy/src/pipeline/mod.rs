//! The path of a request. No caller's message reaches an upstream except through [`process`].
//!
//! Each step takes what it needs, and returns what it made or a refusal. There is no chain of
//! plug-ins, because the order of the steps is the security property.

mod admit;
mod authenticate;
mod authorizers;
mod body;
mod call;
mod cause;
mod client_modes;
mod connect;
mod decide;
mod decision_details;
mod draft;
mod elicitation;
mod history;
mod member;
mod obligations;
mod observe;
mod parse;
mod query;
mod receive;
mod request_ids;
mod send;
mod user_answer;
mod version;
mod withhold;

use futures_util::future::Either;
use http::{HeaderMap, Response};
use mcp_pep_common::net::Body;
use mcp_pep_wire::mirror;

use crate::deadline::Deadline;
use crate::ids::Answers;
use crate::in_flight::Permit;
use crate::message::JsonBody;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use call::Call;
use decision_details::DecisionDetails;
use obligations::Reservations;
use send::Sent;

pub(crate) use body::Inbound;
pub use body::RequestBody;
pub(crate) use member::{Substitute, take_refusal};
pub(crate) use parse::message as parse_message;
pub(crate) use receive::{Received, admit_own, receive, refuse_own};

enum Processed {
    Sent(Sent),
    /// The gateway has answered in the server's place.
    Answered(Response<Body>),
}

/// Serves one request to an endpoint.
///
/// This is no `async fn`, whose state would hold a second copy of the request.
pub fn serve<B: RequestBody>(
    context: RequestContext,
    request: http::Request<B>,
) -> impl Future<Output = Response<Body>> {
    if context.policy().lets_user_approve() {
        return Either::Left(Box::pin(elicitation::serve_with_stream(context, request)));
    }
    Either::Right(serve_call(context, request))
}

/// Returns the deadline and the recorder, which every request has from its arrival.
pub(crate) fn begin(context: &RequestContext) -> (Deadline, Box<CallRecorder>) {
    let backend = context.backend();
    let recorder = CallRecorder::new(
        context.proxy.services.clone(),
        backend.audit_fields.clone(),
        &context.peer,
        &context.call_id,
        context.started,
    );
    let deadline = Deadline::new(context.started, backend.settings.timeout);
    (deadline, recorder)
}

async fn serve_call<B: RequestBody>(
    context: RequestContext,
    request: http::Request<B>,
) -> Response<Body> {
    let mut request = Inbound::from(request);
    let (mut deadline, mut recorder) = begin(&context);
    let mut reservations = Reservations::default();
    let mut permit = None;

    let refusal = match process(
        &context,
        &mut request,
        &mut deadline,
        &mut permit,
        &mut reservations,
        &mut recorder,
    )
    .await
    {
        Ok(Processed::Sent(sent)) => return sent.relay(permit, recorder, deadline).await,
        Ok(Processed::Answered(response)) => return response,
        Err(refusal) => refusal,
    };
    let response = Box::pin(refuse(
        &context,
        &request.head.headers,
        refusal,
        deadline,
        reservations,
        recorder,
    ))
    .await;
    request.discard_rest();
    response
}

/// A refusal at any step needs the last four arguments: the deadline bounds its waiting, the permit
/// counts it meanwhile, the reservations are given back, and the recorder writes it down.
async fn process<B: RequestBody>(
    context: &RequestContext,
    request: &mut Inbound<B>,
    deadline: &mut Deadline,
    permit: &mut Option<Permit>,
    reservations: &mut Reservations,
    recorder: &mut CallRecorder,
) -> Result<Processed, Refusal> {
    let limits = context.limits();
    deadline.shorten(admit::check_head(context, &request.head, recorder)?);
    let caller = authenticate::authenticate(context, &request.head, *deadline, recorder).await?;
    let permit = permit.insert(admit::acquire_permit(context, &request.head, &caller)?);

    let body = request.read_body(context, permit).await?;
    let json = parse::json(context, body.as_ref())?;
    let parsed = parse::message(json.as_ref(), recorder)?;
    let message = parsed.as_ref();
    let stateless = parse::check_protocol(context, &request.head, message, recorder)?;
    permit.account_memory(json.as_ref().map_or(0, JsonBody::size), limits)?;
    let head = &mut request.head;
    let call = Call::new(context, &caller, head, message, stateless, *deadline);
    let mut draft = draft::prepare(&call, std::mem::take(&mut head.headers))?;
    version::lower_proposal(&call, &mut draft);

    admit::check_caller(&call, permit)?;
    if let Some(query) = head.uri.query() {
        draft.head.query = query::filter(&call, query)?;
    }
    let (allowed, decision_details) = decide::decide(&call, &draft.head.headers, recorder)
        .await
        .inspect_err(|refusal| authenticate::prepare_step_up(&call, refusal, recorder))?;
    let pinned_list = match member::take_substitute(head) {
        Err(Refusal::ConnectRequired(_)) => return Err(Box::pin(connect::ask(&call)).await),
        substitute => substitute?,
    };
    deadline.shorten(allowed.timeout());
    let call = Call {
        deadline: *deadline,
        ..call
    };
    let is_own_reply = user_answer::receive(&call, &mut draft).await?;
    let goes_upstream =
        !is_own_reply && !allowed.is_empty_completion() && withhold::apply(&call, &mut draft)?;
    if !goes_upstream {
        let response = Box::pin(send::answer_locally(allowed, *deadline, recorder)).await?;
        return Ok(Processed::Answered(response));
    }
    if pinned_list.is_none() {
        connect::require(&call).await?;
    }
    let stream = admit::authorize_stream(&call, &allowed, &draft, permit)?;
    let decision_details = decision_details.as_deref();
    let cause = cause::find(&call, decision_details).await?;
    let answers = match pinned_list {
        // The gateway answers this itself, under the request's own id.
        Some(_) => Answers::Unchanged,
        None => request_ids::replace(&call, &mut draft, &cause, recorder).await?,
    };
    let response_obligations = obligations::fulfil(
        &call,
        &allowed,
        decision_details,
        &mut draft,
        reservations,
        recorder,
    )
    .await?;
    if let Some(decision_details) = decision_details {
        history::give_labels(&call, decision_details, recorder).await?;
    }

    let recorded = allowed.record(recorder, *deadline).await?;
    let filter = send::plan_response(
        &call,
        &mut draft,
        response_obligations,
        answers,
        cause,
        decision_details,
        recorder,
    );
    if let Some(section) = pinned_list {
        return Ok(Processed::Sent(send::list_from_pins(
            &call, section, filter,
        )));
    }
    let cleared = send::clear(&call, recorded, draft, recorder).await?;

    // The index of a large body is freed before the wait for the upstream.
    drop(parsed);
    drop(json);
    permit.account_memory(body.map_or(0, |body| body.len()), limits)?;
    reservations.mark_sent();
    let sent = send::send(cleared, filter, stream, *deadline, recorder).await?;
    Ok(Processed::Sent(sent))
}

async fn refuse(
    context: &RequestContext,
    headers: &HeaderMap,
    refusal: Refusal,
    deadline: Deadline,
    reservations: Reservations,
    mut recorder: Box<CallRecorder>,
) -> Response<Body> {
    recorder.describe(
        headers,
        None,
        mirror::stated_version(headers).unwrap_or(None),
    );
    let seq = recorder.record_refused(&refusal);
    reservations.settle(&refusal, deadline).await;
    if let Some(seq) = seq {
        // The call is refused whether or not this write succeeds.
        recorder.trail().commit(seq, deadline.at()).await.ok();
    }
    let mut response = refusal.to_response(recorder.request(), &context.endpoint.metadata);
    if context.is_from_aggregate() {
        member::attach_refusal(&mut response, refusal);
    }
    response
}
