//! Serving an endpoint of several servers.
//!
//! This module only routes, translates and merges. Whatever it asks of a member, it asks as a request
//! of its own through [`pipeline::serve`], in the member's revision and under the member's own names.
//! So a call is judged, limited and recorded just as at the server's own path.

mod ask;
mod call;
mod client;
mod control;
mod feed;
mod forward;
mod handshake;
mod initialize;
mod interest;
mod link;
mod list_retries;
mod lists;
mod lookup;
mod member_sessions;
mod member_stream;
mod merge;
mod messages;
mod mirrored;
mod name_hint;
mod negotiate;
mod outcome;
mod own_answer;
mod reader;
mod rounds;
mod route;
mod server_requests;
mod sink;
mod stream;
mod subscriptions;
mod unconnected;
mod version;

use std::sync::Arc;

use http::Response;
use http::request::Parts;
use mcp_pep_common::net::Body;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::Depth;

use crate::clearance::PolicyQuery;
use crate::deadline::Deadline;
use crate::in_flight::Permit;
use crate::message::{JsonBody, ParsedMessage};
use crate::pipeline::{self, Inbound, Received, RequestBody};
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use client::Client;
use own_answer::OwnAnswer;
use route::Routed;

/// Routing reads this deep: the envelope, `params`, `_meta` or a filter, and one value in that.
const ROUTED_DEPTH: usize = 4;

enum Handled {
    /// One member answers, and its pipeline records the request.
    Forward(Arc<Client>, Routed),
    /// The gateway answers, and records the request under the endpoint's name.
    Own(Box<OwnAnswer>, Permit),
}

/// Serves one request to an endpoint of several servers.
pub async fn serve_aggregate<B: RequestBody>(
    context: RequestContext,
    request: http::Request<B>,
) -> Response<Body> {
    let mut request = Inbound::from(request);
    let (mut deadline, mut recorder) = pipeline::begin(&context);
    match handle(&context, &mut request, &mut deadline, &mut recorder).await {
        Ok(Handled::Forward(client, routed)) => {
            drop(request);
            forward::forward(client, routed, recorder).await
        }
        Ok(Handled::Own(answer, permit)) => answer.into_response(recorder, permit),
        Err(refusal) => {
            let refusing = pipeline::refuse_own(&context, request, refusal, deadline, recorder);
            Box::pin(refusing).await
        }
    }
}

async fn handle<B: RequestBody>(
    context: &RequestContext,
    request: &mut Inbound<B>,
    deadline: &mut Deadline,
    recorder: &mut CallRecorder,
) -> Result<Handled, Refusal> {
    let mut received = pipeline::receive(context, request, deadline, recorder).await?;
    let head = &mut request.head;
    let depth = Depth {
        limit: context.limits().json_depth,
        indexed: ROUTED_DEPTH,
    };
    let json = received
        .body
        .as_ref()
        .map(|body| JsonBody::parse_to(body, depth));
    let json = json.transpose()?;
    let size = json.as_ref().map_or(0, JsonBody::size);
    received.permit.account_memory(size, context.limits())?;
    let parsed = pipeline::parse_message(json.as_ref(), recorder)?;
    let message = parsed.as_ref();

    let client = match find_member(context, head, &received, message, recorder).await {
        Ok((client, Some(routed))) => return Ok(Handled::Forward(client, routed)),
        Ok((client, None)) => Ok(client),
        Err(refusal) => Err(refusal),
    };
    pipeline::admit_own(context, head, &received, message, *deadline, recorder)?;
    let client = client?;
    let answering = answer(
        client,
        head,
        message,
        &mut received.permit,
        *deadline,
        recorder,
    );
    let answer = Box::pin(answering).await?;
    Ok(Handled::Own(Box::new(answer), received.permit))
}

/// Returns the request's `Client`, and its route if it is for a single member.
async fn find_member(
    context: &RequestContext,
    head: &mut Parts,
    received: &Received,
    message: Option<&ParsedMessage<'_>>,
    recorder: &CallRecorder,
) -> Result<(Arc<Client>, Option<Routed>), Refusal> {
    let version = version::check(head, message)?;
    let client = Client::new(
        context,
        head,
        received,
        message,
        version,
        recorder.request(),
    )?;
    let routed = route::of_request(&client, &head.method, message).await;
    if !matches!(routed, Ok(Some(_))) {
        // The endpoint records this request itself, and needs its headers for that.
        head.headers = client.headers.clone();
    }
    Ok((client, routed?))
}

/// Records a request that goes to no single member, and answers it.
async fn answer(
    client: Arc<Client>,
    head: &Parts,
    message: Option<&ParsedMessage<'_>>,
    permit: &mut Permit,
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<OwnAnswer, Refusal> {
    let context = client.policy_context();
    let allowed = PolicyQuery::new(client.context.policy(), None).decide(&context)?;
    allowed.record(recorder, deadline).await?;

    let Some(message) = message else {
        return match head.method {
            http::Method::DELETE => control::end_session(&client).await,
            _ => Ok(OwnAnswer::Stream(stream::open_get(client, head)?.into())),
        };
    };
    let is_stateless = client.session.is_none();
    match message.method {
        Method::Initialize => handshake::initialize(&client).await,
        Method::Discover if is_stateless => Ok(handshake::discover(&client).await),
        Method::Listen if is_stateless => {
            let opened = stream::open_subscription(client, message).await?;
            permit.account_lasting_memory(message.bytes().len(), &opened.limits())?;
            Ok(OwnAnswer::Stream(opened.into()))
        }
        method if method.is_list() => merge::merge(&client, message, permit).await,
        _ => control::answer(&client, message).await,
    }
}
