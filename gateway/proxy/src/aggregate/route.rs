//! Addressing a request to the one member that it is for, under that member's own names and ids.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::HeaderValue;
use mcp_pep_policy::Kind;
use mcp_pep_wire::json::{Splices, Value, quoted};
use mcp_pep_wire::{Method, Subject, mirror};

use super::client::Client;
use super::link::Link;
use super::server_requests::{self, Requester};
use super::{lists, lookup, member_sessions, name_hint, unconnected};
use crate::endpoint::Member;
use crate::ids::event_id;
use crate::message::ParsedMessage;
use crate::refusal::Refusal;

pub(super) const NOT_RESUMABLE: Refusal =
    Refusal::BadHeader("The stream of this `Last-Event-ID` cannot be resumed any more.");

/// A request in the client's revision, with the member's own names and ids in it.
pub(super) struct Routed {
    pub(super) member: Arc<Member>,
    pub(super) body: Bytes,
    pub(super) purpose: Purpose,
}

pub(super) enum Purpose {
    /// A request that needs an answer. It has the new `Mcp-Name`, if the name was changed.
    Call(Option<HeaderValue>),
    /// A reply or a notification, which means something only in a session that is open already.
    OneWay(Link),
    /// A GET that resumes a call's stream after this event.
    Resumption(Link, HeaderValue),
}

/// Returns `None` for a request that the gateway answers itself.
pub(super) async fn of_request(
    client: &Arc<Client>,
    http_method: &http::Method,
    message: Option<&ParsedMessage<'_>>,
) -> Result<Option<Routed>, Refusal> {
    client.check_session().await?;
    match message {
        Some(message) => of_message(client, message).await,
        None if http_method == http::Method::GET => of_resumption(client),
        None => Ok(None),
    }
}

async fn of_message(
    client: &Arc<Client>,
    message: &ParsedMessage<'_>,
) -> Result<Option<Routed>, Refusal> {
    let member = match (message.method, &message.subject) {
        (_, Subject::Tool(name)) => {
            if let Some(member) = unconnected::member_of_tool(client, name) {
                return Err(Box::pin(unconnected::answer(client, member)).await);
            }
            return by_name(client, message, Kind::Tool, name).await.map(Some);
        }
        (_, Subject::Prompt(name) | Subject::PromptArgument { prompt: name, .. }) => {
            return by_name(client, message, Kind::Prompt, name).await.map(Some);
        }
        (Method::Reply | Method::Progress, _) => {
            return Ok(Box::pin(by_server_request(client, message)).await);
        }
        (Method::Subscribe | Method::Unsubscribe, _) => return Ok(None),
        (Method::ReadDirectory, Subject::Resource(uri)) => {
            lookup::member_of_directory(client, uri)?
        }
        (_, Subject::Resource(uri)) => lookup::member_of_uri(client, uri)?,
        (_, Subject::TemplateArgument { template, .. }) => {
            lookup::member_of_template(client, template)?
        }
        (_, Subject::Task(id)) => lookup::member_of_task(client, id)?,
        (Method::Extension, _) => lookup::member_of_method(client, &message.method_name)?,
        _ => return Ok(None),
    };
    let purpose = match message.id {
        Some(_) => Purpose::Call(None),
        None => match one_way(client, member) {
            Some(purpose) => purpose,
            None => return Ok(None),
        },
    };
    Ok(Some(Routed {
        member: member.clone(),
        body: message.bytes().clone(),
        purpose,
    }))
}

/// With no session in which the message could mean anything, the gateway accepts and drops it.
fn one_way(client: &Arc<Client>, member: &Arc<Member>) -> Option<Purpose> {
    let link = Link::if_ready(client, member).filter(|link| !link.is_translated());
    link.map(Purpose::OneWay)
}

/// Returns `None` for a GET that resumes no call.
fn of_resumption(client: &Arc<Client>) -> Result<Option<Routed>, Refusal> {
    let Some(id) = client.headers.get("last-event-id") else {
        return Ok(None);
    };
    let sealer = &client.context.keys().sealer;
    for member in client.members() {
        let owner = client.owner_at(member);
        if let Ok(resumption) = event_id::open(sealer, &owner, member.policy(), id.as_bytes()) {
            if resumption.is_none() {
                return Ok(None);
            }
            let link = Link::if_in_session(client, member).filter(Link::has_own_session);
            return Ok(Some(Routed {
                member: member.clone(),
                body: Bytes::new(),
                purpose: Purpose::Resumption(link.ok_or(NOT_RESUMABLE)?, id.clone()),
            }));
        }
    }
    Err(Refusal::BadHeader(
        "This `Last-Event-ID` was not given to you.",
    ))
}

async fn by_name(
    client: &Arc<Client>,
    message: &ParsedMessage<'_>,
    kind: Kind,
    shown_name: &str,
) -> Result<Routed, Refusal> {
    if client.members.naming.has_several_unprefixed() {
        Box::pin(discover_owner(client, kind, shown_name)).await;
    }
    let (member, own_name) = lookup::member_of_name(client, kind, shown_name)
        .map_err(|refusal| name_hint::for_refusal(client, &refusal).unwrap_or(refusal))?;
    let is_renamed = own_name != shown_name;
    let is_completion = message.method == Method::Complete;
    let path: &[&str] = if is_completion {
        &["ref", "name"]
    } else {
        &["name"]
    };
    let body = match message.params.and_then(|params| params.at(path)) {
        Some(name) if is_renamed => replaced(message, name, quoted(own_name)),
        _ => message.bytes().clone(),
    };
    let name_header = if is_renamed && !is_completion && client.session.is_none() {
        mirror::encode(own_name)
    } else {
        None
    };
    Ok(Routed {
        member: member.clone(),
        body,
        purpose: Purpose::Call(name_header),
    })
}

/// Reads the lists of the members that might have `name`, where only that can tell whose it is.
async fn discover_owner(client: &Arc<Client>, kind: Kind, name: &str) {
    let members = lookup::members_to_ask(client, kind, name);
    join_all(
        members
            .iter()
            .map(|member| lists::learn(client, member, kind)),
    )
    .await;
}

fn replaced(message: &ParsedMessage<'_>, value: Value<'_>, json: String) -> Bytes {
    let mut splices = Splices::default();
    splices.replace(value, json);
    splices.apply(message.bytes()).into()
}

/// Routes a reply, or progress, to the member whose request it is about.
/// It goes nowhere if the session in which the member asked has ended.
async fn by_server_request(client: &Arc<Client>, message: &ParsedMessage<'_>) -> Option<Routed> {
    let sealed = match message.method {
        Method::Reply => message.root().get("id")?,
        _ => message.params?.get("progressToken")?,
    };
    let Requester::Member {
        server,
        session,
        own_id,
    } = server_requests::open(client, sealed)?
    else {
        return None;
    };
    let member = client.member_named(&server)?;
    if !member_sessions::find_session(client, member, &session).await {
        return None;
    }
    Some(Routed {
        member: member.clone(),
        body: replaced(message, sealed, own_id),
        purpose: one_way(client, member)?,
    })
}
