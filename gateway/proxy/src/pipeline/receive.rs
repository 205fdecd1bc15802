//! The steps that a request takes at an aggregate, before it is known which member it is for.

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use mcp_pep_common::net::Body;

use super::obligations::Reservations;
use super::{Call, Inbound, RequestBody, admit, authenticate, parse};
use crate::backend::BackendCaller;
use crate::deadline::Deadline;
use crate::in_flight::Permit;
use crate::message::ParsedMessage;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;

/// A request that has been authenticated and read.
pub(crate) struct Received {
    pub(crate) caller: BackendCaller,
    pub(crate) permit: Permit,
    /// A GET or a DELETE has none.
    pub(crate) body: Option<Bytes>,
}

pub(crate) async fn receive<B: RequestBody>(
    context: &RequestContext,
    request: &mut Inbound<B>,
    deadline: &mut Deadline,
    recorder: &mut CallRecorder,
) -> Result<Received, Refusal> {
    deadline.shorten(admit::check_head(context, &request.head, recorder)?);
    let caller = authenticate::authenticate(context, &request.head, *deadline, recorder).await?;
    let mut permit = admit::acquire_permit(context, &request.head, &caller)?;
    let body = request.read_body(context, &mut permit).await?;
    Ok(Received {
        caller,
        permit,
        body,
    })
}

/// Describes and checks a request that goes to no single member, as that member's steps would have.
pub(crate) fn admit_own(
    context: &RequestContext,
    head: &Parts,
    received: &Received,
    message: Option<&ParsedMessage<'_>>,
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<(), Refusal> {
    let stateless = parse::check_protocol(context, head, message, recorder)?;
    let call = Call::new(
        context,
        &received.caller,
        head,
        message,
        stateless,
        deadline,
    );
    admit::check_caller(&call, &received.permit)
}

/// Records and renders the refusal of a request that no member has seen.
pub(crate) async fn refuse_own<B: RequestBody>(
    context: &RequestContext,
    request: Inbound<B>,
    refusal: Refusal,
    deadline: Deadline,
    recorder: Box<CallRecorder>,
) -> Response<Body> {
    let headers = request.head.headers.clone();
    request.discard_rest();
    let reservations = Reservations::default();
    super::refuse(context, &headers, refusal, deadline, reservations, recorder).await
}
