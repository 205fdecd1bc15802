//! The messages of a session that the gateway answers itself, or passes to several members.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use mcp_pep_wire::json::{Kind, ObjectWriter, Value};
use mcp_pep_wire::{Malformed, Method, Subject, translate};

use super::ask::Failure;
use super::client::Client;
use super::initialize::send_log_level;
use super::member_sessions::in_each_session;
use super::own_answer::OwnAnswer;
use super::server_requests::{self, Requester};
use super::subscriptions::{subscribe, unsubscribe};
use crate::message::ParsedMessage;
use crate::refusal::Refusal;
use crate::sessions::{EndpointSession, Mailbox};

const MAX_REASON_BYTES: usize = 1024;
const ROOTS_CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#;
const ACCEPTED: OwnAnswer = OwnAnswer::Status(StatusCode::ACCEPTED);

pub(super) async fn answer(
    client: &Arc<Client>,
    message: &ParsedMessage<'_>,
) -> Result<OwnAnswer, Refusal> {
    let Some(session) = &client.session else {
        return match message.id {
            Some(_) => Err(Refusal::UnknownMethod),
            None => Ok(ACCEPTED),
        };
    };
    match (message.method, &message.subject) {
        (Method::Ping, _) => {}
        (Method::SetLogLevel, _) => set_log_level(client, session, message).await?,
        (Method::Subscribe, Subject::Resource(uri)) => {
            if let Err(failure) = subscribe(client, session, uri).await {
                return relay_failure(client, failure, &message.method_name);
            }
        }
        (Method::Unsubscribe, Subject::Resource(uri)) => unsubscribe(client, session, uri).await?,
        _ if message.id.is_some() => return Err(Refusal::UnknownMethod),
        _ => return pass_on(client, session, message).await.map(|()| ACCEPTED),
    }
    Ok(OwnAnswer::Message(
        client.request.result(ObjectWriter::default()),
    ))
}

/// Passes on a notification, or a reply that is for no member's own request.
async fn pass_on(
    client: &Arc<Client>,
    session: &EndpointSession,
    message: &ParsedMessage<'_>,
) -> Result<(), Refusal> {
    match message.method {
        Method::Cancelled => pass_on_cancellation(client, session, message).await,
        Method::Reply => pass_on_reply(client, message).await,
        Method::RootsChanged => {
            in_each_session(client, async |link| {
                link.notify(ROOTS_CHANGED.into()).await;
            })
            .await;
            Ok(())
        }
        _ => Ok(()),
    }
}

async fn pass_on_cancellation(
    client: &Client,
    session: &EndpointSession,
    message: &ParsedMessage<'_>,
) -> Result<(), Refusal> {
    let param = |key| message.params?.get(key);
    let Some(id) = param("requestId") else {
        return Ok(());
    };
    let is_short_text = |reason: &Value<'_>| {
        reason.kind() == Kind::String && reason.raw().len() <= MAX_REASON_BYTES
    };
    let reason = param("reason").filter(is_short_text).map_or("", Value::raw);
    let reason = Bytes::copy_from_slice(reason.as_bytes());
    deliver(client, cancellation_key(session, id.raw()), reason).await
}

async fn pass_on_reply(client: &Client, message: &ParsedMessage<'_>) -> Result<(), Refusal> {
    let id = message.root().get("id");
    match id.and_then(|id| server_requests::open(client, id)) {
        Some(Requester::Call { mailbox }) => {
            deliver(client, mailbox, message.bytes().clone()).await
        }
        _ => Ok(()),
    }
}

async fn deliver(client: &Client, mailbox: String, message: Bytes) -> Result<(), Refusal> {
    let mailboxes = &client.sessions().mailboxes;
    mailboxes
        .deliver(client.services(), client.owner(), mailbox, message)
        .await?;
    Ok(())
}

/// Returns where a cancellation of the client's request arrives. A stateless client only hangs up.
pub(super) fn cancellation_mailbox(client: &Client) -> Option<Mailbox> {
    let key = cancellation_key(client.session.as_ref()?, client.request.id.as_ref()?);
    Some(client.sessions().mailboxes.open(client.owner(), key))
}

fn cancellation_key(session: &EndpointSession, request_id: &str) -> String {
    [&session.id, " ", request_id].concat()
}

async fn set_log_level(
    client: &Arc<Client>,
    session: &EndpointSession,
    message: &ParsedMessage<'_>,
) -> Result<(), Refusal> {
    let level = message
        .params
        .and_then(|params| params.get("level")?.text());
    let level = level.filter(|level| translate::is_log_level(level));
    let level = level.ok_or(Malformed::Param(
        "params.level",
        "a log level, such as \"info\"",
    ))?;
    let change = session.update(client.services(), |state| {
        state.log_level = Some(level.to_string())
    });
    change.await?;
    in_each_session(client, async |link| send_log_level(&link).await).await;
    Ok(())
}

/// Gives the client the server's own error, if it has one.
fn relay_failure(client: &Client, failure: Failure, method: &str) -> Result<OwnAnswer, Refusal> {
    let Some(error) = failure.error() else {
        return Err(failure.into_refusal(method));
    };
    let mut members = ObjectWriter::default();
    for key in ["code", "message", "data"] {
        if let Some(value) = error.get(key) {
            members.json(key, value.raw());
        }
    }
    Ok(OwnAnswer::Message(
        client.request.envelope("error", members),
    ))
}

/// Ends the session here, in other replicas, and with each member that has one for it alone.
pub(super) async fn end_session(client: &Arc<Client>) -> Result<OwnAnswer, Refusal> {
    let session = client.session.as_ref().filter(|session| session.is_named());
    let session = session.ok_or(Refusal::BadHeader("A DELETE needs an Mcp-Session-Id."))?;
    session
        .update(client.services(), |state| state.has_ended = true)
        .await?;
    in_each_session(client, async |link| {
        if link.has_own_session() {
            link.close().await;
        }
    })
    .await;
    Ok(OwnAnswer::Status(StatusCode::OK))
}
