//! Reading one of a member's lists, with all its pages.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_policy::Kind;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{self, ObjectWriter, Value};
use tokio::time::{Instant, timeout_at};

use super::ask::{Answer, Failure, METHOD_NOT_FOUND};
use super::client::Client;
use super::link::{Link, Revision};
use crate::backend::{ListKind, MAX_PAGES, Pages};
use crate::endpoint::Member;
use crate::pipeline::Substitute;
use crate::refusal::Refusal;

/// A policy may empty many pages in a row, but a server may also give new cursors for ever.
const MAX_EMPTY_PAGES: usize = 200;

/// One of the lists of MCP.
#[derive(Clone, Copy)]
pub(super) struct List {
    pub(super) method: Method,
    /// The key of the entries in a result.
    pub(super) key: &'static str,
    /// The capability of a server that has the list.
    capability: &'static str,
    /// What a policy must allow, for the list to have anything.
    pub(super) kind: Kind,
    /// Where the entries are pinned, if they are.
    section: Option<Section>,
}

/// What one member has listed.
pub(super) struct Listing {
    pub(super) pages: Vec<Answer>,
    pub(super) is_translated: bool,
    /// False if an outage has cut off the later pages, so that another try may find more.
    pub(super) is_complete: bool,
}

impl List {
    pub(super) fn of(method: Method) -> Option<Self> {
        let (key, capability, kind, section) = match method {
            Method::ListTools => ("tools", "tools", Kind::Tool, Some(Section::Tools)),
            Method::ListPrompts => ("prompts", "prompts", Kind::Prompt, Some(Section::Prompts)),
            Method::ListResources => ("resources", "resources", Kind::Resource, None),
            Method::ListTemplates => (
                "resourceTemplates",
                "resources",
                Kind::Resource,
                Some(Section::Templates),
            ),
            Method::ListSkills => (
                "skills",
                "extensions",
                Kind::Resource,
                Some(Section::Skills),
            ),
            Method::ListTasks => ("tasks", "tasks", Kind::Tool, None),
            _ => return None,
        };
        Some(Self {
            method,
            key,
            capability,
            kind,
            section,
        })
    }

    pub(super) fn name(self) -> &'static str {
        self.method.label()
    }

    /// What a client is told has changed, to make it ask for this list again.
    pub(super) fn changed_kind(self) -> ListKind {
        match self.kind {
            Kind::Prompt => ListKind::Prompts,
            Kind::Resource => ListKind::Resources,
            Kind::Tool | Kind::Method => ListKind::Tools,
        }
    }

    fn has_names(self) -> bool {
        matches!(self.method, Method::ListTools | Method::ListPrompts)
    }
}

/// Reads a member's tools or prompts, only so that it is known which it has.
pub(super) async fn learn(client: &Arc<Client>, member: &Arc<Member>, kind: Kind) {
    let method = match kind {
        Kind::Prompt => Method::ListPrompts,
        _ => Method::ListTools,
    };
    if let Some(list) = List::of(method) {
        read(client, member, list, client.members.list_timeout)
            .await
            .ok();
    }
}

/// Reads all of one member's pages. It fails only if there is not even a first.
pub(super) async fn read(
    client: &Arc<Client>,
    member: &Arc<Member>,
    list: List,
    timeout: Duration,
) -> Result<Listing, Refusal> {
    let mut listing = Listing {
        pages: Vec::new(),
        is_translated: false,
        is_complete: true,
    };
    let deadline = Instant::now() + timeout;
    let outcome = timeout_at(deadline, listing.fill(client, member, list, deadline)).await;
    match outcome.unwrap_or(Err(Refusal::OUT_OF_TIME.into())) {
        Ok(()) => {}
        Err(failure) if failure.code() == Some(METHOD_NOT_FOUND) => {}
        Err(failure) if listing.pages.is_empty() => return Err(failure.into_refusal(list.name())),
        Err(failure) => {
            let is_too_large = matches!(failure, Failure::Refused(Refusal::AnswerTooLarge { .. }));
            listing.is_complete = failure.is_rejection() || is_too_large;
            tracing::warn!(
                server = member.name(),
                method = list.name(),
                "a later page of a member's list failed, and is left out"
            );
        }
    }
    if listing.is_complete {
        let missing = &client.sessions().missing;
        missing.remove(client.owner(), member.name(), list.name());
    }
    listing.note_names(client, member, list);
    Ok(listing)
}

impl Listing {
    async fn fill(
        &mut self,
        client: &Arc<Client>,
        member: &Arc<Member>,
        list: List,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let pinned = list.section.filter(|_| member.policy().pins().is_some());
        if let Some(section) = pinned.filter(|_| member.is_stdio()) {
            return self.fill_from_pins(client, member, list, section).await;
        }
        let outcome = self.fill_from_server(client, member, list, deadline).await;
        let needs_connection =
            matches!(outcome, Err(Failure::Refused(Refusal::ConnectRequired(_))));
        // A user who has not connected sees the pinned entries. Calling one gives them the link.
        if needs_connection
            && self.pages.is_empty()
            && let Some(section) = pinned
        {
            return self.fill_from_pins(client, member, list, section).await;
        }
        outcome
    }

    async fn fill_from_pins(
        &mut self,
        client: &Arc<Client>,
        member: &Arc<Member>,
        list: List,
        section: Section,
    ) -> Result<(), Failure> {
        let link = Link::unconnected(client, member);
        let mut request = link.build_request(list.name(), "{}")?;
        request
            .extensions_mut()
            .insert(Substitute::PinnedList(section));
        self.pages
            .push(link.read_answer(link.send(request).await).await?);
        self.is_translated =
            Link::if_ready(client, member).is_some_and(|link| link.is_translated());
        Ok(())
    }

    async fn fill_from_server(
        &mut self,
        client: &Arc<Client>,
        member: &Arc<Member>,
        list: List,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let link = match list.method {
            // A task is in the session that made it.
            Method::ListTasks => Link::if_in_session(client, member),
            _ => Some(Link::open(client, member).await?),
        };
        match link {
            Some(link) if !lacks(&link, list) => self.read_pages(link, list, deadline).await,
            _ => Ok(()),
        }
    }

    async fn read_pages(
        &mut self,
        mut link: Link,
        list: List,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let limit = link.client.context.limits().answer_size;
        let mut seen = Pages::default();
        let mut params = String::from("{}");
        let mut bytes = 0;
        let mut empty_pages = 0;
        for _ in 0..MAX_PAGES {
            let timeout = deadline.saturating_duration_since(Instant::now());
            let page = link.ask(list.name(), &params, timeout).await?;
            self.is_translated = link.is_translated();
            bytes += page.document.text().len();
            if bytes > limit {
                return Err(Refusal::AnswerTooLarge { limit }.into());
            }
            let result = page.result();
            if self.pages.is_empty() && result.get("nextCursor").is_none() {
                self.pages.push(page);
                return Ok(());
            }
            let entries: Vec<_> = result
                .get(list.key)
                .into_iter()
                .flat_map(Value::elements)
                .collect();
            let new_entries = entries
                .iter()
                .filter(|entry| seen.is_new(entry.raw()))
                .count();
            empty_pages = if entries.is_empty() {
                empty_pages + 1
            } else {
                0
            };
            let is_repeated = new_entries == 0 && !entries.is_empty();
            let cursor = seen.next_cursor(result, !is_repeated && empty_pages < MAX_EMPTY_PAGES);
            if !is_repeated {
                self.pages.push(page);
            }
            let Ok(Some(cursor)) = cursor else { break };
            params = ObjectWriter::default().text("cursor", &cursor).finish();
        }
        Ok(())
    }

    /// Routing needs the names of members with no prefix, and a translated call needs its tool's headers.
    fn note_names(&self, client: &Client, member: &Member, list: List) {
        let needs_headers = self.is_translated && client.session.is_some();
        let is_contested =
            member.settings.prefix.is_empty() && client.members.naming.has_several_unprefixed();
        if !list.has_names() || !(needs_headers || is_contested) {
            return;
        }
        let pages = self
            .pages
            .iter()
            .filter_map(|page| page.result().get(list.key));
        for entry in pages.flat_map(Value::elements) {
            if let Some(name) = entry.get("name").and_then(Value::text) {
                member
                    .backend()
                    .observed
                    .note_listed(list.kind, &name, entry);
            }
        }
    }
}

/// Whether the member's handshake is at hand and does not announce the list. An older server may exit
/// on a method that it does not know.
fn lacks(link: &Link, list: List) -> bool {
    let Revision::Session(_, session) = &link.revision else {
        return false;
    };
    let Some(handshake) = &session.handshake else {
        return false;
    };
    let capability = handshake
        .root()
        .at(&["result", "capabilities", list.capability]);
    list.method != Method::ListTools
        && capability.is_none_or(|capability| capability.kind() == json::Kind::Null)
}
