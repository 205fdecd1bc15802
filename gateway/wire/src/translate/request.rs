//! A client's request, as a server of the other revision must get it.

use std::borrow::Cow;

use super::{CLIENT_CAPABILITIES, ClientProfile, LOG_LEVEL, META_PREFIX, NextRound};
use crate::client_messages;
use crate::json::{ObjectWriter, Value};
use crate::message::{CLIENT_INFO, PROTOCOL_VERSION};
use crate::version::FIRST_STATELESS;

/// A client with a session has no use for these `params`, or has a form of them that does not cross.
const NOT_FROM_A_SESSION: [&str; 3] = ["task", "requestState", "inputResponses"];

/// `request` must be indexed down to the members of its `_meta`, and `id` is the JSON of its new id.
pub fn for_stateless_server(
    request: Value<'_>,
    id: &str,
    profile: &ClientProfile,
    log_level: Option<&str>,
    round: Option<&NextRound>,
) -> String {
    let mut meta = meta_without_protocol_keys(request);
    meta.text(PROTOCOL_VERSION, FIRST_STATELESS)
        .json(CLIENT_CAPABILITIES, &profile.capabilities)
        .json(CLIENT_INFO, &profile.info)
        .optional_text(LOG_LEVEL, log_level);
    let mut params = members_where(request.get("params"), |key| {
        key != "_meta" && !NOT_FROM_A_SESSION.contains(&key)
    });
    if let Some(round) = round {
        round.add_to(&mut params);
    }
    params.object("_meta", meta);
    envelope(request, id, params)
}

/// `request` must be indexed down to the members of its `_meta`, and `id` is the JSON of its new id.
pub fn for_session_server(request: Value<'_>, id: &str) -> String {
    let meta = meta_without_protocol_keys(request);
    let mut params = members_where(request.get("params"), |key| key != "_meta" && key != "task");
    if !meta.members().is_empty() {
        params.object("_meta", meta);
    }
    envelope(request, id, params)
}

/// The least severe log messages that a stateless request asks for. With `None` it asks for none.
pub fn requested_log_level(request: Value<'_>) -> Option<Cow<'_, str>> {
    request.at(&["params", "_meta", LOG_LEVEL])?.text()
}

/// The request's `_meta` without the protocol's own keys, since some servers reject a request that
/// has those of the other revision.
fn meta_without_protocol_keys(request: Value<'_>) -> ObjectWriter {
    members_where(request.at(&["params", "_meta"]), |key| {
        !key.starts_with(META_PREFIX)
    })
}

fn members_where(object: Option<Value<'_>>, is_kept: impl Fn(&str) -> bool) -> ObjectWriter {
    let mut kept = ObjectWriter::default();
    let Some(object) = object else { return kept };
    for (key, value) in object.pairs() {
        if is_kept(&key.text().unwrap_or_default()) {
            kept.extend(&[key.raw(), ":", value.raw()].concat());
        }
    }
    kept
}

fn envelope(request: Value<'_>, id: &str, params: ObjectWriter) -> String {
    let mut message = ObjectWriter::default();
    message
        .text("jsonrpc", "2.0")
        .json("id", id)
        .json("method", request.get("method").map_or("null", Value::raw))
        .object("params", params);
    message.finish()
}

/// The reply to a server's request that no client can be asked: a ping is answered, and anything
/// else is declined. Returns `None` for a notification.
pub fn reply_in_clients_place(request: Value<'_>) -> Option<String> {
    let id = request.get("id")?;
    Some(match &*request.get("method")?.text()? {
        "ping" => client_messages::pong(id),
        _ => client_messages::decline(id),
    })
}
