//! A member's requests and notifications, on their way to the client.

use mcp_pep_wire::json::Splices;
use mcp_pep_wire::skim::summarise;
use mcp_pep_wire::sse::Event;
use mcp_pep_wire::translate::{self};

use super::client::Client;
use super::link::Link;
use super::reader::{self};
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
    // A request can be routed by its envelope alone, so it may repeat a key below that.
    let document = reader::parse(message, MESSAGE_DEPTH).or_else(|| reader::parse(message, 1))?;
    let root = document.root();
    root.get("method")?;
    let is_request = root.get("id").is_some();
    if is_request && (link.is_stateless() || !server_requests::may_reach_client(&link.client, root))
    {
        if !link.is_stateless() {
            link.reply_in_clients_place(root).await;
        }
        return None;
    }
    let mut splices = Splices::default();
    if link.client.session.is_some() {
        server_requests::seal_ids(&link.client, &link.member, root, &mut splices);
    }
    Some(splices.apply(document.text().as_bytes()))
}

/// Whether a notification on the stream of `request` is passed on.
/// A stateless client gets only progress, and the log messages that its request asks for.
pub(super) fn is_wanted(client: &Client, request: &[u8], notification: &[u8]) -> bool {
    if client.session.is_some() {
        return true;
    }
    let is_wanted = || {
        let notification = reader::parse(notification, MESSAGE_DEPTH)?;
        Some(match &*notification.root().get("method")?.text()? {
            "notifications/progress" => true,
            "notifications/message" => {
                let request = reader::parse(request, MESSAGE_DEPTH)?;
                let level = translate::requested_log_level(request.root())?;
                translate::is_logged(notification.root(), &level)
            }
            _ => false,
        })
    };
    is_wanted().unwrap_or(false)
}
