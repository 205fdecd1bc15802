//! Merging the members' lists into one page.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::{self, ObjectWriter, Splices, Value, quoted};
use mcp_pep_wire::{Malformed, Method, translate};

use super::ask::Answer;
use super::client::Client;
use super::lists::{List, Listing, read};
use super::own_answer::OwnAnswer;
use super::{lookup, unconnected};
use crate::backend::Pages;
use crate::endpoint::Member;
use crate::in_flight::Permit;
use crate::message::ParsedMessage;
use crate::refusal::Refusal;

/// A member whose list has just failed for this caller is waited for no longer than this.
const MISSING_TIMEOUT: Duration = Duration::from_secs(1);

/// A member that fails costs only its own entries.
pub(super) async fn merge(
    client: &Arc<Client>,
    request: &ParsedMessage<'_>,
    permit: &mut Permit,
) -> Result<OwnAnswer, Refusal> {
    let list = List::of(request.method).ok_or(Refusal::UnknownMethod)?;
    let cursor = request.params.and_then(|params| params.get("cursor"));
    if cursor.is_some_and(|cursor| cursor.kind() != json::Kind::Null && cursor.raw() != "\"\"") {
        return Err(
            Malformed::Param("params.cursor", "left out, since this list has one page").into(),
        );
    }
    let members: Vec<_> = client
        .members()
        .filter(|member| member.allows_any(list.kind))
        .collect();
    let missing_before = client.sessions().missing.local(client.owner());
    let timeout_for = |member: &Member| {
        let is_missing = missing_before
            .iter()
            .any(|missing| missing.is(member.name(), list.name()));
        let timeout = client.members.list_timeout;
        // The user may have connected since, and the first handshake then needs its time.
        if is_missing && !member.is_connected_by_user() {
            timeout.min(MISSING_TIMEOUT)
        } else {
            timeout
        }
    };
    let listings = members
        .iter()
        .map(|member| read(client, member, list, timeout_for(member)));
    let listings = join_all(listings).await;

    let mut listed = Vec::new();
    let mut missing = Vec::new();
    let mut stand_ins = Vec::new();
    let mut first_failure = None;
    for (member, listing) in members.iter().zip(listings) {
        match listing {
            Ok(listing) => {
                if !listing.is_complete {
                    missing.push(member.name());
                }
                listed.push((*member, listing));
            }
            Err(Refusal::ConnectRequired(required)) => {
                missing.push(member.name());
                if list.method == Method::ListTools && required.url.is_some() {
                    stand_ins.push(unconnected::tool(member));
                }
            }
            Err(refusal) => {
                let cause = refusal.message();
                tracing::warn!(server = member.name(), method = list.name(), %cause, "a member is left out of an endpoint's list");
                missing.push(member.name());
                first_failure.get_or_insert(refusal);
            }
        }
    }
    if !missing.is_empty() && list.method != Method::ListTasks {
        let lists = &client.sessions().missing;
        lists
            .add(client.services(), client.owner(), list.name(), &missing)
            .await;
    }
    // A client may give up the whole endpoint over a list of prompts that only one member has.
    let was_everyone_asked =
        list.method == Method::ListTools || members.len() == client.members().count();
    let is_empty = listed.is_empty() && stand_ins.is_empty();
    if let Some(failure) = first_failure.filter(|_| is_empty && was_everyone_asked) {
        return Err(failure);
    }
    let answer = merged_answer(client, list, &listed, &stand_ins, missing.is_empty());
    permit.account_memory(answer.len(), client.context.limits())?;
    Ok(OwnAnswer::Message(answer))
}

fn merged_answer(
    client: &Client,
    list: List,
    listed: &[(&Arc<Member>, Listing)],
    stand_ins: &[String],
    is_complete: bool,
) -> String {
    let mut entries = format!("[{}", stand_ins.join(","));
    let mut shortest_ttl = None;
    for (member, listing) in listed {
        // A server that pages by offset repeats an entry if its list grows between two pages.
        let mut seen = (listing.pages.len() > 1).then(Pages::default);
        for page in &listing.pages {
            let ttl = page
                .result()
                .get("ttlMs")
                .and_then(|ttl| ttl.raw().parse().ok());
            let ttl: u64 = ttl.unwrap_or(0);
            shortest_ttl = Some(shortest_ttl.map_or(ttl, |shortest| ttl.min(shortest)));
            add_page(
                client,
                list,
                member,
                listing.is_translated,
                page,
                seen.as_mut(),
                &mut entries,
            );
        }
    }
    entries.push(']');
    let mut result = ObjectWriter::with_capacity(entries.len() + 128);
    result.json(list.key, &entries);
    if client.request.stateless {
        let ttl = shortest_ttl.filter(|_| is_complete).unwrap_or(0);
        result.number("ttlMs", ttl).text("cacheScope", "private");
    }
    client.request.result(result)
}

/// Adds a page's entries under their shown names. All their other bytes stay as the server sent them.
fn add_page(
    client: &Client,
    list: List,
    member: &Arc<Member>,
    is_translated: bool,
    page: &Answer,
    mut seen: Option<&mut Pages>,
    out: &mut String,
) {
    let Some(entries) = page.result().get(list.key) else {
        return;
    };
    let mut splices = Splices::default();
    let mut has_entries = false;
    splices.retain(entries, |splices, entry| {
        let is_new = seen.as_mut().is_none_or(|seen| seen.is_new(entry.raw()));
        let is_shown = is_new && show(client, list, member, entry, splices).is_some();
        if is_translated && list.method == Method::ListTools {
            translate::translate_tool(entry, client.session.is_some(), splices);
        }
        has_entries |= is_shown;
        is_shown
    });
    if !has_entries {
        return;
    }
    let text = page.document.text();
    let edited = splices.apply(text.as_bytes());
    let after_entries = text.len() - entries.span().end + 1;
    let inside_brackets = entries.span().start + 1..edited.len().saturating_sub(after_entries);
    if out.len() > 1 {
        out.push(',');
    }
    let edited_entries = edited.get(inside_brackets).unwrap_or_default();
    out.push_str(str::from_utf8(edited_entries).unwrap_or_default());
}

/// Clients reject a whole list over one tool whose `inputSchema` is not of an object, and the other
/// members' tools would go with it.
fn would_invalidate_list(client: &Client, tool: Value<'_>) -> bool {
    let schema = tool.get("inputSchema").map_or("", Value::raw);
    !client.members.has_only_one() && !translate::is_schema_of_object(schema)
}

/// Renames an entry. Returns `None` if using the entry would not lead to this member, or if it would
/// make clients reject the list.
fn show(
    client: &Client,
    list: List,
    member: &Arc<Member>,
    entry: Value<'_>,
    splices: &mut Splices,
) -> Option<()> {
    let text_of = |key| entry.get(key)?.text();
    let leads_to = match list.method {
        Method::ListTools | Method::ListPrompts => {
            let name = entry.get("name")?;
            let own_name = name.text()?;
            let shown_name = member.settings.shown_name(&own_name);
            let (owner, routed_name) =
                lookup::member_of_name(client, list.kind, &shown_name).ok()?;
            if list.method == Method::ListTools && would_invalidate_list(client, entry) {
                tracing::warn!(
                    server = member.name(),
                    tool = %truncated(&own_name),
                    "a tool is left out of an endpoint's list, since its inputSchema is not of an object"
                );
                return None;
            }
            if shown_name != own_name {
                splices.replace(name, quoted(&shown_name));
            }
            return (Arc::ptr_eq(owner, member) && routed_name == own_name).then_some(());
        }
        Method::ListTemplates => lookup::member_of_template(client, &text_of("uriTemplate")?),
        Method::ListResources | Method::ListSkills => {
            lookup::member_of_uri(client, &text_of("uri")?)
        }
        _ => return Some(()),
    };
    Arc::ptr_eq(leads_to.ok()?, member).then_some(())
}
