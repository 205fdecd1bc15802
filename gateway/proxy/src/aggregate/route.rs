//! Finding the one member that a request is for.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::HeaderValue;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_policy::pins::Section;
use mcp_pep_policy::{Denial, Kind, Target, Uri};
use mcp_pep_wire::json::{Splices, Value, quoted};
use mcp_pep_wire::{Method, Subject, mirror};

use super::client::Client;
use super::link::Link;
use super::server_requests::{self, Requester};
use super::{lists, negotiate};
use crate::endpoint::Member;
use crate::ids::event_id;
use crate::message::ParsedMessage;
use crate::refusal::Refusal;
use crate::settings::NameOwner;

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
            if let Some(member) = super::unconnected::member_of_tool(client, name) {
                return Err(Box::pin(super::unconnected::answer(client, member)).await);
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
            let context = client.policy_context();
            only_member(client, |member| {
                member
                    .written_policy()
                    .may_list_directory(&context, uri)
                    .is_ok()
            })?
        }
        (_, Subject::Resource(uri)) => member_of_uri(client, uri)?,
        (_, Subject::TemplateArgument { template, .. }) => member_of_template(client, template)?,
        (_, Subject::Task(id)) => member_of_task(client, id)?,
        (Method::Extension, _) => {
            let target = Target::Method(&message.method_name);
            match only_member(client, |member| {
                member.written_policy().has_allow_for(target)
            }) {
                Err(Refusal::Policy(_)) => return Err(Refusal::UnknownMethod),
                found => found?,
            }
        }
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
    let (member, own_name) = member_of_name(client, kind, shown_name)?;
    let mut routed = Routed {
        member: member.clone(),
        body: message.bytes().clone(),
        purpose: Purpose::Call(None),
    };
    if own_name == shown_name {
        return Ok(routed);
    }
    let path: &[&str] = match message.method {
        Method::Complete => &["ref", "name"],
        _ => &["name"],
    };
    if let Some(name) = message.params.and_then(|params| params.at(path)) {
        routed.body = replaced(message, name, quoted(own_name));
    }
    if client.session.is_none() && message.method != Method::Complete {
        routed.purpose = Purpose::Call(mirror::encode(own_name));
    }
    Ok(routed)
}

fn replaced(message: &ParsedMessage<'_>, value: Value<'_>, json: String) -> Bytes {
    let mut splices = Splices::default();
    splices.replace(value, json);
    splices.apply(message.bytes()).into()
}

/// Returns the member that has a tool or a prompt, and its own name for it.
pub(super) fn member_of_name<'a>(
    client: &'a Client,
    kind: Kind,
    shown_name: &'a str,
) -> Result<(&'a Arc<Member>, &'a str), Refusal> {
    let (position, own_name) = match client.members.naming.owner_of(shown_name) {
        NameOwner::Member { position, own_name } => (position, own_name),
        NameOwner::Unprefixed(&[only]) => (only, shown_name),
        NameOwner::Unprefixed(_) => {
            let mut candidates = unprefixed_allowing(client, kind, shown_name);
            if candidates.len() > 1 {
                candidates.retain(|member| has_name(member, kind, shown_name) == Some(true));
            }
            return Ok((only_one(candidates)?, shown_name));
        }
    };
    let member = client
        .members
        .all
        .get(position)
        .ok_or(Denial::NOT_GRANTED)?;
    if !member.endpoint.admits(client.identity()) {
        return Err(Refusal::Policy(Denial::Denied {
            rule: None,
            message: Some(format!(
                "The server {} does not accept this token, by its own `issuers` or `dpop`.",
                member.name()
            )),
        }));
    }
    Ok((member, own_name))
}

fn unprefixed_allowing<'a>(client: &'a Client, kind: Kind, name: &str) -> Vec<&'a Arc<Member>> {
    let context = client.policy_context();
    let target = match kind {
        Kind::Prompt => Target::Prompt(name),
        _ => Target::Tool(name),
    };
    let may_have_name = |member: &Member| {
        member.settings.shown_name(name) == name && has_name(member, kind, name) != Some(false)
    };
    // A member that observes gets a name beyond its own rules only if no member's rules claim it.
    let is_unclaimed = || {
        let mut members = client.members.all.iter();
        !members.any(|other| {
            !other.is_observing() && may_have_name(other) && other.policy().has_allow_for(target)
        })
    };
    let is_candidate = |member: &&Arc<Member>| {
        may_have_name(member)
            && member.policy().lists(&context, target)
            && (!member.is_observing()
                || member.written_policy().lists(&context, target)
                || is_unclaimed())
    };
    client.members().filter(is_candidate).collect()
}

/// Returns `None` for a server with no pins that has not lately listed the name.
fn has_name(member: &Member, kind: Kind, name: &str) -> Option<bool> {
    match member.policy().pins() {
        Some(pins) => Some(pins.contains(section_of(kind), name)),
        None => member.backend().observed.listed(kind, name).map(|_| true),
    }
}

fn section_of(kind: Kind) -> Section {
    match kind {
        Kind::Prompt => Section::Prompts,
        _ => Section::Tools,
    }
}

/// Reads the lists of the members that might have `name`, if there are several and none is known to
/// have it.
async fn discover_owner(client: &Arc<Client>, kind: Kind, name: &str) {
    if !matches!(
        client.members.naming.owner_of(name),
        NameOwner::Unprefixed(_)
    ) {
        return;
    }
    let candidates = unprefixed_allowing(client, kind, name);
    let is_unknown = |member: &&Arc<Member>| has_name(member, kind, name).is_none();
    if candidates.len() > 1 && candidates.iter().all(is_unknown) {
        let listings = candidates
            .iter()
            .map(|member| lists::learn(client, member, kind));
        join_all(listings).await;
    }
}

/// Returns the one member whose policy lets this caller read the URI.
pub(super) fn member_of_uri<'a>(client: &'a Client, uri: &str) -> Result<&'a Arc<Member>, Refusal> {
    let uri = Uri::parse(uri).map_err(Denial::from)?;
    let target = Target::Resource(&uri);
    let context = client.policy_context();
    let is_allowed = |member: &Member| {
        member.allows_any(Kind::Resource) && member.written_policy().lists(&context, target)
    };
    only_member(client, is_allowed).or_else(|refusal| {
        // The nearest member's own refusal may name a rule, or ask for a scope.
        // A member that observes would not refuse, so it comes last.
        let nearest = client
            .members()
            .filter(|member| member.written_policy().has_allow_for(target))
            .min_by_key(|member| member.is_observing());
        match refusal {
            Refusal::Policy(_) => nearest.ok_or(refusal),
            _ => Err(refusal),
        }
    })
}

pub(super) fn member_of_template<'a>(
    client: &'a Client,
    template: &str,
) -> Result<&'a Arc<Member>, Refusal> {
    let context = client.policy_context();
    only_member(client, |member| {
        member.written_policy().lists_template(&context, template)
    })
}

/// A task's id is sealed for its caller at one server, and opens for no other.
pub(super) fn member_of_task<'a>(client: &'a Client, id: &str) -> Result<&'a Arc<Member>, Refusal> {
    let sealer = &client.context.keys().sealer;
    let has_task = |member: &&Arc<Member>| {
        let opened = sealer.open(SealKind::Task, &client.owner_at(member), id.as_bytes());
        opened.is_some()
    };
    client.members().find(has_task).ok_or(Refusal::UnknownTask)
}

/// An endpoint of one member leaves every refusal to that member.
fn only_member(
    client: &Client,
    is_candidate: impl Fn(&Member) -> bool,
) -> Result<&Arc<Member>, Refusal> {
    let is_alone = client.members.all.len() == 1;
    let candidates = client
        .members()
        .filter(|member| is_alone || is_candidate(member));
    only_one(candidates.collect())
}

fn only_one(candidates: Vec<&Arc<Member>>) -> Result<&Arc<Member>, Refusal> {
    match candidates[..] {
        [] => Err(Denial::NOT_GRANTED.into()),
        [only] => Ok(only),
        _ => {
            let names = candidates.iter().map(|member| member.name().to_owned());
            Err(Refusal::Ambiguous(names.collect()))
        }
    }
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
    if !negotiate::find_session(client, member, &session).await {
        return None;
    }
    Some(Routed {
        member: member.clone(),
        body: replaced(message, sealed, own_id),
        purpose: one_way(client, member)?,
    })
}
