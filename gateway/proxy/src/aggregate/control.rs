//! The messages of a session that the gateway answers itself, or passes to several members.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use mcp_pep_policy::Denial;
use mcp_pep_wire::json::{Kind, ObjectWriter, Value};
use mcp_pep_wire::{Malformed, Method, Subject, translate};

use super::ask::Failure;
use super::client::Client;
use super::link::Link;
use super::server_requests::{self, Asker};
use super::{OwnAnswer, member_stream, route};
use crate::message::ParsedMessage;
use crate::refusal::Refusal;
use crate::sessions::{EndpointSession, Mailbox, SessionState};

/// One session's subscriptions are kept in one entry of the store.
const MAX_SUBSCRIBED_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 1024;
/// A subscription is confirmed once the session's stream has it, or after this long.
const LISTENING_TIMEOUT: Duration = Duration::from_secs(2);
const ROOTS_CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#;
const ACCEPTED: OwnAnswer = OwnAnswer::Status(StatusCode::ACCEPTED);

pub(super) async fn answer(
    client: &Arc<Client>,
    message: &ParsedMessage<'_>,
) -> Result<OwnAnswer, Refusal> {
    let Some(session) = &client.session else {
        return message
            .id
            .map_or(Ok(ACCEPTED), |_| Err(Refusal::UnknownMethod));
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
    let mut mail = None;
    match message.method {
        Method::Cancelled => {
            let member = |key| message.params.and_then(|params| params.get(key));
            let is_short_text = |reason: &Value<'_>| {
                reason.kind() == Kind::String && reason.raw().len() <= MAX_REASON_BYTES
            };
            let reason = member("reason")
                .filter(is_short_text)
                .map_or("", Value::raw);
            mail = member("requestId").map(|id| {
                (
                    cancellation_key(session, id.raw()),
                    Bytes::copy_from_slice(reason.as_bytes()),
                )
            });
        }
        Method::Reply => {
            let asker = message
                .root()
                .get("id")
                .and_then(|id| server_requests::open(client, id));
            if let Some(Asker::Call { mailbox }) = asker {
                mail = Some((mailbox, message.bytes().clone()));
            }
        }
        Method::RootsChanged => {
            to_each_session(client, async |link| {
                drop(link.notify(ROOTS_CHANGED.into()).await)
            })
            .await;
        }
        _ => {}
    }
    if let Some((key, mail)) = mail {
        let mailboxes = &client.sessions().mailboxes;
        mailboxes
            .deliver(client.services(), client.owner(), key, mail)
            .await?;
    }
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

/// Does something in each session that is open with a member, and waits as long as a list would.
async fn to_each_session<F: Future<Output = ()>>(client: &Arc<Client>, act: impl Fn(Link) -> F) {
    let members = client.members().filter(|member| !member.is_shared());
    let links = members.filter_map(|member| Link::if_in_session(client, member));
    let acts: Vec<_> = links.map(act).collect();
    tokio::time::timeout(client.members.list_timeout, join_all(acts))
        .await
        .ok();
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
    to_each_session(client, async |link| link.restore_log_level().await).await;
    Ok(())
}

impl Link {
    /// Tells the member the log level that the client has set, if any. Not every server has levels.
    pub(super) async fn restore_log_level(&self) {
        let level = self
            .client
            .session
            .as_ref()
            .and_then(|session| session.log_level());
        if let Some(level) = level.filter(|_| !self.member.is_shared()) {
            let params = ObjectWriter::default().text("level", &level).finish();
            self.ask_once(
                "logging/setLevel",
                &params,
                self.client.members.list_timeout,
            )
            .await
            .ok();
        }
    }

    /// Subscribes in the session with the member.
    pub(super) async fn subscribe(&mut self, uri: &str) -> Result<(), Failure> {
        // A subscription is something that a server keeps about a caller.
        if self.member.is_shared() {
            return Err(Refusal::UnknownMethod.into());
        }
        let params = ObjectWriter::default().text("uri", uri).finish();
        let timeout = self.member.backend().settings.timeout;
        self.ask("resources/subscribe", &params, timeout)
            .await
            .map(drop)
    }
}

async fn subscribe(
    client: &Arc<Client>,
    session: &EndpointSession,
    uri: &str,
) -> Result<(), Failure> {
    let member = route::member_of_uri(client, uri)?;
    if !has_room_for(&session.state.borrow(), uri) {
        return Err(too_many_subscriptions().into());
    }
    let mut link = Link::open(client, member).await?;
    if link.is_stateless() {
        // The policy and the server have their say now. The session's stream listens from then on.
        member_stream::try_subscription(&link, uri).await?;
    } else {
        link.subscribe(uri).await?;
    }
    let change = session.update(client.services(), |state| {
        // Other requests may have taken the room while the member was asked.
        if has_room_for(state, uri) {
            let uris = state.subscriptions.entry(member.name().to_owned());
            uris.or_default().insert(uri.to_owned());
        }
    });
    change.await.map_err(Refusal::from)?;
    if !has_room_for(&session.state.borrow(), uri) {
        return Err(too_many_subscriptions().into());
    }

    let has_stream_here = session.state.receiver_count() > 0;
    if link.is_stateless() && has_stream_here {
        let mut listened_to = session.listened_to.subscribe();
        let listening = listened_to.wait_for(|uris| uris.contains(uri));
        tokio::time::timeout(LISTENING_TIMEOUT, listening)
            .await
            .ok();
    }
    Ok(())
}

/// A URI that the session has subscribed to already needs no more room.
fn has_room_for(state: &SessionState, uri: &str) -> bool {
    let subscribed = state.subscriptions.values().flatten();
    let others = subscribed.filter(|other| *other != uri);
    others.map(String::len).sum::<usize>() + uri.len() <= MAX_SUBSCRIBED_BYTES
}

fn too_many_subscriptions() -> Refusal {
    Refusal::Policy(Denial::Denied {
        rule: None,
        message: Some("This session has too many subscriptions; end some first.".into()),
    })
}

async fn unsubscribe(
    client: &Arc<Client>,
    session: &EndpointSession,
    uri: &str,
) -> Result<(), Refusal> {
    let subscriptions = session.state.borrow().subscriptions.clone();
    let change = session.update(client.services(), |state| {
        state.subscriptions.retain(|_, uris| {
            uris.remove(uri);
            !uris.is_empty()
        });
    });
    change.await?;
    session
        .listened_to
        .send_if_modified(|uris| uris.remove(uri));

    let params = ObjectWriter::default().text("uri", uri).finish();
    to_each_session(client, async |link| {
        let uris = subscriptions.get(link.member.name());
        // In a session that the caller's clients share, another may want the URI still.
        if link.has_own_session() && uris.is_some_and(|uris| uris.contains(uri)) {
            link.ask_once(
                "resources/unsubscribe",
                &params,
                client.members.list_timeout,
            )
            .await
            .ok();
        }
    })
    .await;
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
    to_each_session(client, async |link| {
        if link.has_own_session() {
            link.close().await;
        }
    })
    .await;
    Ok(OwnAnswer::Status(StatusCode::OK))
}
