//! Handing a client's message to the one member that it is for.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::net::{Body, json_response};
use mcp_pep_policy::{Denial, Target};
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::mirror;
use mcp_pep_wire::{Message, Subject};

use super::call::Call;
use super::client::{Client, MemberRequest};
use super::link::Link;
use super::messages::relay_own_event;
use super::reader::{self, Events};
use super::route::{NOT_RESUMABLE, Purpose, Routed};
use super::sink::streaming_response;
use super::{control, name_hint};
use crate::pipeline::{Substitute, take_refusal};
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

/// `recorder` is the endpoint's. It records a request that ends before a member's pipeline has it.
pub(super) async fn forward(
    client: Arc<Client>,
    routed: Routed,
    mut recorder: Box<CallRecorder>,
) -> Response<Body> {
    let Routed {
        member,
        body,
        purpose,
    } = routed;
    let name = match purpose {
        Purpose::Call(name) => name,
        Purpose::OneWay(link) => {
            recorder.hand_over();
            return Box::pin(send_one_way(link, body)).await;
        }
        Purpose::Resumption(link, id) => {
            recorder.hand_over();
            return Box::pin(resume(link, id)).await;
        }
    };
    let cancellation = control::cancellation_mailbox(&client);
    let link = match Link::if_ready(&client, &member) {
        Some(link) => link,
        None => {
            let unconnected = Link::unconnected(&client, &member);
            match Box::pin(connect(&unconnected, &body)).await {
                Ok(link) => link,
                Err(refusal) => {
                    recorder.hand_over();
                    return Box::pin(refuse(unconnected, body, name, refusal)).await;
                }
            }
        }
    };
    if link.is_stateless() && !link.is_translated() {
        recorder.hand_over();
        // The link now has the only reference to the client, and so can take its headers.
        drop(client);
        return send_stateless(link, body, name).await;
    }
    Box::pin(Call::new(link, body, cancellation).respond(recorder)).await
}

/// With no session on either side, the member's response goes to the client as it is.
async fn send_stateless(mut link: Link, body: Bytes, name: Option<HeaderValue>) -> Response<Body> {
    let request = unchanged_request(&mut link, body, name);
    let response = link.send_as_client(request).await;
    link.note_status(response.status());
    with_name_hint(&link.client, response)
}

/// Has the member's pipeline decide and record a call that cannot be sent.
async fn refuse(
    mut link: Link,
    body: Bytes,
    name: Option<HeaderValue>,
    refusal: Refusal,
) -> Response<Body> {
    let mut request = unchanged_request(&mut link, body, name);
    request
        .extensions_mut()
        .insert(Substitute::Refusal(Arc::new(refusal)));
    let response = link.send_as_client(request).await;
    with_name_hint(&link.client, response)
}

fn unchanged_request(link: &mut Link, body: Bytes, name: Option<HeaderValue>) -> MemberRequest {
    let mut request = link.only_request(body);
    if let Some(name) = name {
        request.headers_mut().insert(&mirror::NAME, name);
    }
    request
}

fn with_name_hint(client: &Client, mut response: Response<Body>) -> Response<Body> {
    if let Some(refusal) = take_refusal(&mut response)
        && let Some(with_hint) = name_hint::for_refusal(client, &refusal)
    {
        return client.refusal_response(&with_hint);
    }
    response
}

/// Opens the link, unless the policy is sure to refuse the call. So no refused call starts a process.
async fn connect(unconnected: &Link, body: &[u8]) -> Result<Link, Refusal> {
    let Link { client, member, .. } = unconnected;
    let document = Document::parse(body, Depth::indexed(super::ROUTED_DEPTH))?;
    let context = client.policy_context();
    let policy = member.policy();
    let may_be_allowed = match &Message::read(document.root())?.subject {
        Subject::Tool(name) => policy.lists(&context, Target::Tool(name)),
        Subject::Prompt(name) => policy.lists(&context, Target::Prompt(name)),
        _ => true,
    };
    if !may_be_allowed {
        return Err(Denial::NOT_GRANTED.into());
    }
    let deadline = client.context.started + client.timeout_at(member);
    let opening = tokio::time::timeout_at(deadline, Link::open(client, member));
    opening.await.map_err(|_| Refusal::OUT_OF_TIME)?
}

async fn send_one_way(link: Link, body: Bytes) -> Response<Body> {
    let mut response = link
        .send_as_client(link.request(http::Method::POST, body))
        .await;
    let has_session_ended = matches!(
        take_refusal(&mut response),
        Some(Refusal::MemberSessionEnded)
    );
    if has_session_ended || response.status() == StatusCode::NOT_FOUND {
        return json_response(StatusCode::ACCEPTED, "");
    }
    response.headers_mut().remove(&mirror::SESSION_ID);
    response
}

/// Goes on with the stream of a call, for a client that has a session of its own with the member.
async fn resume(link: Link, last_event_id: HeaderValue) -> Response<Body> {
    let mut request = link.request(http::Method::GET, Bytes::new());
    request.headers_mut().insert("last-event-id", last_event_id);
    let mut response = link.send_as_client(request).await;
    if !reader::is_open_stream(&response) {
        let refusal = take_refusal(&mut response).unwrap_or(NOT_RESUMABLE);
        return link.client.refusal_response(&refusal);
    }
    streaming_response(async move |sink| {
        let mut events = Events::new(response.into_body());
        while let Some(event) = events.next().await {
            relay_own_event(&link, event, &sink).await;
        }
    })
}
