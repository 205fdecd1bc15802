//! A member's requests and notifications, on their way to the client.

use mcp_pep_wire::json::{Splices, Value};
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::sse::Event;
use mcp_pep_wire::translate;

use super::client::Client;
use super::link::Link;
use super::reader;
use super::server_requests;
use super::sink::Sink;

/// This reaches the members of a message's `_meta`.
const MESSAGE_DEPTH: usize = 3;

/// Relays an event from the client's own session with the member. Returns whether it was the answer.
pub(super) async fn relay_own_event(link: &Link, event: Event, sink: &Sink) -> bool {
    let data = event.data();
    let is_answer = summarise(&data).response_kind.is_some();
    if is_answer || data.trim_ascii().is_empty() {
        drop(data);
        sink.event(event).await;
    } else if let Some(message) = for_client(link, &data).await {
        sink.event(event.with_data(&message)).await;
    }
    is_answer
}

/// Makes a member's request or notification fit for the client. Returns `None` if the client does not
/// get it, and a request has then been answered in its place.
pub(super) async fn for_client(link: &Link, message: &[u8]) -> Option<Vec<u8>> {
    let document = reader::parse_at_least_envelope(message, MESSAGE_DEPTH)?;
    let root = document.root();
    root.get("method")?;
    let is_request = root.get("id").is_some();
    if is_request && link.is_stateless() {
        // A stateless server must send no requests, and takes no replies.
        return None;
    }
    if is_request && !server_requests::may_reach_client(&link.client, root) {
        link.reply_in_clients_place(root).await;
        return None;
    }
    let mut splices = Splices::default();
    if link.client.session.is_some() {
        server_requests::seal_ids(link, root, &mut splices);
    }
    Some(splices.apply(document.text().as_bytes()))
}

/// Whether a notification on the stream of `request` is passed on.
/// A stateless client gets only progress, and the log messages that its request asks for.
pub(super) fn is_wanted(client: &Client, request: &[u8], notification: &[u8]) -> bool {
    if client.session.is_some() {
        return true;
    }
    let Some(notification) = reader::parse(notification, MESSAGE_DEPTH) else {
        return false;
    };
    let notification = notification.root();
    match notification.get("method").and_then(Value::text).as_deref() {
        Some("notifications/progress") => true,
        Some("notifications/message") => asks_for_log_message(request, notification),
        _ => false,
    }
}

fn asks_for_log_message(request: &[u8], notification: Value<'_>) -> bool {
    let Some(request) = reader::parse(request, MESSAGE_DEPTH) else {
        return false;
    };
    translate::requested_log_level(request.root())
        .is_some_and(|level| translate::is_logged(notification, &level))
}
