//! Telling a caller the name that this endpoint shows, when it has called a tool or a prompt by the
//! server's own name.
//!
//! Whether there is a hint, and what it says, depends only on what the caller's lists may show. So a
//! hidden name gets the same refusal as one that does not exist.

use std::sync::Arc;

use mcp_pep_common::text::MAX_TEXT_BYTES;
use mcp_pep_policy::{Denial, Kind};
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::{Message, Subject};

use super::client::Client;
use super::lookup;
use crate::endpoint::Member;
use crate::refusal::Refusal;
use crate::settings::PREFIX_SEPARATOR;

const MAX_SUGGESTIONS: usize = 5;

/// Returns the refusal to send instead, if no rule allows the call and there is a name to suggest.
#[cold]
pub(super) fn for_refusal(client: &Client, refusal: &Refusal) -> Option<Refusal> {
    if !matches!(refusal, Refusal::Policy(denial) if *denial == Denial::NOT_GRANTED) {
        return None;
    }
    let document =
        Document::parse(client.body.as_ref()?, Depth::indexed(super::ROUTED_DEPTH)).ok()?;
    let message = Message::read(document.root()).ok()?;
    let (kind, name) = match &message.subject {
        Subject::Tool(name) => (Kind::Tool, name),
        Subject::Prompt(name) | Subject::PromptArgument { prompt: name, .. } => {
            (Kind::Prompt, name)
        }
        _ => return None,
    };
    if name.len() > MAX_TEXT_BYTES || name.contains(PREFIX_SEPARATOR) {
        return None;
    }
    // A name that the caller is shown was refused for another reason, such as its arguments.
    if member_showing(client, kind, name).is_some() {
        return None;
    }
    let suggestions = suggestions(client, kind, name);
    if suggestions.is_empty() {
        return None;
    }
    let message = format!(
        "No policy rule allows this name for you. This endpoint renames its servers' {}s; did you mean `{}`?",
        kind.noun(),
        suggestions.join("` or `")
    );
    Some(Refusal::Policy(Denial::Denied {
        rule: None,
        message: Some(message),
    }))
}

/// Returns the names under which the caller may be shown what a member calls `own_name`.
fn suggestions(client: &Client, kind: Kind, own_name: &str) -> Vec<String> {
    let mut names = Vec::new();
    for member in client.members() {
        let shown_name = member.settings.shown_name(own_name);
        let owner = member_showing(client, kind, &shown_name);
        if owner.is_some_and(|owner| Arc::ptr_eq(owner, member)) {
            names.push(shown_name.into_owned());
        }
    }
    names.truncate(MAX_SUGGESTIONS);
    names
}

/// Returns the member that a name leads to, if that member's policy and pins let the caller see it.
fn member_showing<'a>(
    client: &'a Client,
    kind: Kind,
    shown_name: &'a str,
) -> Option<&'a Arc<Member>> {
    let (member, own_name) = lookup::member_of_name(client, kind, shown_name).ok()?;
    let target = lookup::target_of(kind, own_name);
    let pins = member.backend().pins.as_ref();
    let is_shown = lookup::has_name(member, kind, own_name) != Some(false)
        && pins.is_none_or(|pins| pins.check_target(target).is_ok())
        && member.policy().lists(&client.policy_context(), target);
    is_shown.then_some(member)
}
