//! Which member a name, a URI, a template, a task or a method belongs to, for one caller.

use std::sync::Arc;

use mcp_pep_auth::keys::SealKind;
use mcp_pep_policy::pins::Section;
use mcp_pep_policy::{Denial, Kind, Target, Uri};

use super::client::Client;
use crate::endpoint::Member;
use crate::refusal::Refusal;
use crate::settings::NameOwner;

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

/// Returns the members that might have `name`, if there are several and none is known to have it.
pub(super) fn members_to_ask<'a>(
    client: &'a Client,
    kind: Kind,
    name: &str,
) -> Vec<&'a Arc<Member>> {
    if let NameOwner::Member { .. } = client.members.naming.owner_of(name) {
        return Vec::new();
    }
    let candidates = unprefixed_allowing(client, kind, name);
    let is_unknown = |member: &&Arc<Member>| has_name(member, kind, name).is_none();
    if candidates.len() > 1 && candidates.iter().all(is_unknown) {
        return candidates;
    }
    Vec::new()
}

fn unprefixed_allowing<'a>(client: &'a Client, kind: Kind, name: &str) -> Vec<&'a Arc<Member>> {
    let context = client.policy_context();
    let target = target_of(kind, name);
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
pub(super) fn has_name(member: &Member, kind: Kind, name: &str) -> Option<bool> {
    match member.policy().pins() {
        Some(pins) => Some(pins.contains(section_of(kind), name)),
        None => member.backend().observed.listed(kind, name).map(|_| true),
    }
}

pub(super) fn target_of(kind: Kind, name: &str) -> Target<'_> {
    match kind {
        Kind::Prompt => Target::Prompt(name),
        _ => Target::Tool(name),
    }
}

fn section_of(kind: Kind) -> Section {
    match kind {
        Kind::Prompt => Section::Prompts,
        _ => Section::Tools,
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

pub(super) fn member_of_directory<'a>(
    client: &'a Client,
    uri: &str,
) -> Result<&'a Arc<Member>, Refusal> {
    let context = client.policy_context();
    only_member(client, |member| {
        let policy = member.written_policy();
        policy.may_list_directory(&context, uri).is_ok()
    })
}

/// Returns the one member whose policy names a method of an extension.
pub(super) fn member_of_method<'a>(
    client: &'a Client,
    method: &str,
) -> Result<&'a Arc<Member>, Refusal> {
    let target = Target::Method(method);
    match only_member(client, |member| {
        member.written_policy().has_allow_for(target)
    }) {
        Err(Refusal::Policy(_)) => Err(Refusal::UnknownMethod),
        found => found,
    }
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
    let is_alone = client.members.has_only_one();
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
