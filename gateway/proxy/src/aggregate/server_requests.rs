//! The requests that go to a client which has a session.
//!
//! Members all count their ids from zero, in each session anew. So the client sees each id sealed
//! together with its member and session, and no member can name, answer or cancel another's request.

use mcp_pep_auth::keys::SealKind;
use mcp_pep_wire::json::{Splices, Value, quoted};

use super::client::Client;
use super::link::Link;

/// Who waits for the reply to a request.
pub(super) enum Requester {
    /// `own_id` is the JSON of the member's id or progress token, so it keeps its type.
    Member {
        server: String,
        /// The fingerprint of the member's session in which it asked.
        session: String,
        own_id: String,
    },
    /// A call to a stateless member waits in this mailbox.
    Call { mailbox: String },
}

/// Seals the ids in a member's request or notification, which is indexed down to its `_meta`.
pub(super) fn seal_ids(link: &Link, message: Value<'_>, splices: &mut Splices) {
    let method = message.get("method").and_then(Value::text);
    let mut ids = vec![
        message.get("id"),
        message.at(&["params", "_meta", "progressToken"]),
    ];
    if method.as_deref() == Some("notifications/cancelled") {
        ids.push(message.at(&["params", "requestId"]));
    }
    for id in ids.into_iter().flatten() {
        let id_in_session = [&link.session_fingerprint(), "\n", id.raw()].concat();
        let sealed = seal(&link.client, link.member.name(), &id_in_session);
        splices.replace(id, quoted(&sealed));
    }
}

/// The id of a request whose reply goes to `mailbox`.
pub(super) fn id_for_mailbox(client: &Client, mailbox: &str) -> String {
    // No server has an empty name.
    seal(client, "", mailbox)
}

fn seal(client: &Client, server: &str, id: &str) -> String {
    let plain = [server, id].join("\n");
    let sealer = &client.context.keys().sealer;
    let generation = client
        .session
        .as_ref()
        .and_then(|session| session.generation);
    let sealed = sealer.seal_under(
        generation,
        SealKind::ServerRequest,
        client.owner(),
        plain.as_bytes(),
    );
    sealed.unwrap_or_default()
}

/// Returns `None` for an id that this caller was not given.
pub(super) fn open(client: &Client, id: Value<'_>) -> Option<Requester> {
    let sealer = &client.context.keys().sealer;
    let plain = sealer.open(
        SealKind::ServerRequest,
        client.owner(),
        id.text()?.as_bytes(),
    )?;
    Some(match str::from_utf8(&plain).ok()?.split_once('\n')? {
        ("", mailbox) => Requester::Call {
            mailbox: mailbox.to_owned(),
        },
        (server, id_in_session) => {
            let (session, own_id) = id_in_session.split_once('\n')?;
            Requester::Member {
                server: server.to_owned(),
                session: session.to_owned(),
                own_id: own_id.to_owned(),
            }
        }
    })
}

/// Whether the client may be shown this request. The tasks that a client lists would be those of
/// every member.
pub(super) fn may_reach_client(client: &Client, request: Value<'_>) -> bool {
    let method = request.get("method").and_then(Value::text);
    let lists_tasks = method.as_deref() == Some("tasks/list") && !client.members.has_only_one();
    client.session.is_some() && !lists_tasks
}
