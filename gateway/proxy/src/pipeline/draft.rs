//! The request as the upstream will see it: MCP's own headers, and the server's own ids.

use http::header::{ACCEPT, COOKIE};
use http::{HeaderMap, HeaderValue};
use mcp_pep_auth::keys::SealKind;
use mcp_pep_common::net::JSON;
use mcp_pep_wire::json::{Splices, Value, quoted};
use mcp_pep_wire::{Message, Subject, mirror};

use super::Call;
use super::elicitation::Answer;
use crate::backend::ACCEPTED_TYPES;
use crate::clearance::OutboundHead;
use crate::ids::{NamedTasks, Session};
use crate::refusal::Refusal;
use crate::telemetry::TRACE_HEADERS;

/// The head of the upstream request, and the edits that its body needs.
pub(super) struct Draft {
    pub(super) head: Box<OutboundHead>,
    pub(super) splices: Splices,
    /// The caller's `Last-Event-ID`, which never passes as it is.
    pub(super) last_event_id: Option<HeaderValue>,
    pub(super) session: Option<Box<Session>>,
    pub(super) named_tasks: NamedTasks,
    /// The answer to the gateway's own `input_required`, which the server is not sent.
    pub(super) own_answer: Option<Box<Answer>>,
}

impl Draft {
    /// The session's id as the client has it, or an empty text.
    pub(super) fn session_text(&self) -> &str {
        let sealed = self.session.as_ref().map(|session| session.sealed.to_str());
        sealed.and_then(Result::ok).unwrap_or_default()
    }
}

/// Filters the caller's headers, and opens its session and task ids. Another caller's do not open.
pub(super) fn prepare(call: &Call<'_>, mut headers: HeaderMap) -> Result<Draft, Refusal> {
    let mut last_event_id = None;
    if call.http_method == http::Method::GET {
        last_event_id = headers.remove("last-event-id");
    }
    let mut session = None;
    if let Some(sealed) = filter_headers(call, &mut headers)? {
        session = Session::open(&call.context.keys().sealer, call.owner(), &sealed).map(Box::new);
        // The stateless protocol says to ignore the header.
        let is_ignored = call.stateless && call.message.is_some();
        match &mut session {
            Some(session) => {
                headers.insert(&mirror::SESSION_ID, session.id.clone());
                if let Some(cookie) = session.cookie.take() {
                    headers.insert(COOKIE, cookie);
                }
            }
            None if is_ignored => {}
            // An aggregate's own id fails only if its secret was dropped. It then opens a new session.
            None if call.context.is_from_aggregate() => return Err(Refusal::MemberSessionEnded),
            None => return Err(Refusal::UnknownSession),
        }
    }
    let mut draft = Draft {
        head: Box::new(OutboundHead {
            method: call.http_method.clone(),
            headers,
            query: None,
            owner: *call.owner(),
            stateless: call.stateless,
            is_from_aggregate: call.context.is_from_aggregate(),
        }),
        splices: Splices::default(),
        last_event_id,
        session,
        named_tasks: NamedTasks::default(),
        own_answer: None,
    };
    if let Some(message) = call.message {
        for sealed in &message.task_ids {
            open_task_id(call, message, *sealed, &mut draft).ok_or(Refusal::UnknownTask)?;
        }
    }
    Ok(draft)
}

fn open_task_id(
    call: &Call<'_>,
    message: &Message<'_>,
    sealed: Value<'_>,
    draft: &mut Draft,
) -> Option<()> {
    let text = sealed.text()?;
    let sealer = &call.context.keys().sealer;
    let (id, generation) =
        sealer.open_with_generation(SealKind::Task, call.owner(), text.as_bytes())?;
    let id = String::from_utf8(id).ok()?;
    draft.named_tasks.note(&id, generation);
    call.context.proxy.tasks.note(call.owner(), &id);
    draft.splices.replace(sealed, quoted(&id));

    let is_subject = matches!(&message.subject, Subject::Task(named) if *named == text);
    if is_subject && draft.head.headers.contains_key(&mirror::NAME) {
        draft
            .head
            .headers
            .insert(&mirror::NAME, mirror::encode(&id)?);
    }
    Some(())
}

/// Removes every header that may not pass. Returns the session id, which cannot pass as it is.
fn filter_headers(
    call: &Call<'_>,
    headers: &mut HeaderMap,
) -> Result<Option<HeaderValue>, Refusal> {
    let is_post = call.http_method == http::Method::POST;
    let pass_headers = &call.backend().settings.pass_headers;
    let mut has_accept = false;
    let mut sessions = Vec::new();
    headers.retain(|name, value| match name.as_str() {
        "mcp-protocol-version" => true,
        "mcp-method" | "mcp-name" => is_post,
        "mcp-session-id" => {
            sessions.push(value.clone());
            false
        }
        "content-type" if is_post => {
            *value = JSON.clone();
            true
        }
        "accept" => {
            let is_exact = !value.is_empty() && !value.as_bytes().contains(&b'*');
            has_accept |= is_exact;
            is_exact
        }
        other => {
            other.starts_with("mcp-param-")
                || TRACE_HEADERS.contains(name)
                || pass_headers.contains(name)
        }
    });
    if !has_accept {
        headers.insert(ACCEPT, ACCEPTED_TYPES.clone());
    }
    if sessions.len() > 1 {
        return Err(Refusal::BadHeader(
            "The Mcp-Session-Id header is sent twice.",
        ));
    }
    Ok(sessions.pop())
}
