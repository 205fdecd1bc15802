//! Whether a request is taken up at all, whatever the policy says of it.

use std::time::Duration;

use http::header::ORIGIN;
use http::request::Parts;
use mcp_pep_auth::token::{Rejection, RejectionCause};
use mcp_pep_common::text::truncated;
use mcp_pep_state::rate::Traffic;

use super::Call;
use super::draft::Draft;
use crate::backend::BackendCaller;
use crate::clearance::Allowed;
use crate::in_flight::Permit;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::response::{ListWatch, StreamAuthorization};
use crate::runtime::RequestContext;
use crate::transport::TIMEOUT_HEADER;

/// Checks the method and `Origin`, and returns the timeout that the client asks for.
pub(super) fn check_head(
    context: &RequestContext,
    head: &Parts,
    recorder: &mut CallRecorder,
) -> Result<Option<Duration>, Refusal> {
    recorder.note_http_method(&head.method);
    if !context.endpoint.common.allows_origin(&head.headers) {
        let origin = head
            .headers
            .get(ORIGIN)
            .and_then(|origin| origin.to_str().ok());
        recorder.note(|decision| decision.origin = origin.map(|origin| truncated(origin).into()));
        return Err(Refusal::Origin);
    }
    // Some clients send a HEAD to get the challenge, so it is refused only once it has a token.
    if !matches!(
        head.method,
        http::Method::POST | http::Method::GET | http::Method::DELETE | http::Method::HEAD
    ) {
        return Err(Refusal::HttpMethod);
    }
    let mut shortest: Option<Duration> = None;
    for value in head.headers.get_all(&TIMEOUT_HEADER) {
        let Some(milliseconds) = value.to_str().ok().and_then(|text| text.parse().ok()) else {
            return Err(Refusal::BadHeader(
                "`X-Request-Timeout-Ms` must be a whole number of milliseconds.",
            ));
        };
        let timeout = Duration::from_millis(milliseconds);
        shortest = Some(shortest.map_or(timeout, |shortest| shortest.min(timeout)));
    }
    Ok(shortest)
}

/// Counts an authenticated request among those in flight. A HEAD goes no further.
pub(super) fn acquire_permit(
    context: &RequestContext,
    head: &Parts,
    caller: &BackendCaller,
) -> Result<Permit, Refusal> {
    if head.method == http::Method::HEAD {
        return Err(Refusal::HttpMethod);
    }
    let takes_connection = head.version < http::Version::HTTP_2;
    context.proxy.in_flight.acquire(
        context.endpoint.key,
        caller.identity.caller_id,
        takes_connection,
        context.limits(),
    )
}

/// Checks the token's expiry, the blocks, the calls in flight, and the rate of messages that are no calls.
pub(super) fn check_caller(call: &Call<'_>, permit: &Permit) -> Result<(), Refusal> {
    let identity = &call.caller.identity;
    if !identity.is_valid(call.now) {
        return Err(Rejection::new(
            RejectionCause::Expired,
            "the token ran out while the request was arriving",
        )
        .into());
    }
    if call.context.services().state.is_blocked(&identity.caller)? {
        return Err(Refusal::Blocked);
    }
    let may_end_a_call = match call.message {
        Some(message) => message.id.is_none(),
        None => call.http_method == http::Method::DELETE,
    };
    if let Some(limit) = permit.exceeded_limit
        && !may_end_a_call
    {
        return Err(Refusal::too_many_in_flight(limit));
    }
    let method = call
        .method()
        .map_or(call.http_method.as_str(), |method| method.label());
    call.backend().rate_limiters.count_non_call(
        Traffic::of(call.method()),
        method,
        call.owner(),
    )?;
    Ok(())
}

/// For a request that may open a long stream, returns what must stay authorized while it lasts.
pub(super) fn authorize_stream(
    call: &Call<'_>,
    allowed: &Allowed,
    draft: &Draft,
    permit: &mut Permit,
) -> Result<Option<Box<StreamAuthorization>>, Refusal> {
    let Some(grant) = call.stream_grant(allowed) else {
        return Ok(None);
    };
    let mut authorization = StreamAuthorization::new(grant);
    // An aggregate tells its clients of a reload itself.
    if authorization.is_open_ended() && !call.context.is_from_aggregate() {
        authorization.list_watch = ListWatch::new(
            call.message.map(|message| &**message),
            &draft.head.headers,
            call.stateless,
            &call.backend().lists,
        );
    }
    permit.account_lasting_memory(authorization.size(), call.context.limits())?;
    Ok(Some(Box::new(authorization)))
}
