//! `resources/subscribe` and `resources/unsubscribe`, from a client that has a session.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_policy::Denial;
use mcp_pep_wire::json::ObjectWriter;

use super::ask::Failure;
use super::client::Client;
use super::link::Link;
use super::member_sessions::in_each_session;
use super::{lookup, member_stream};
use crate::refusal::Refusal;
use crate::sessions::{EndpointSession, SessionState};

/// One session's subscriptions are kept in one entry of the store.
const MAX_SUBSCRIBED_BYTES: usize = 64 << 10;
/// A subscription is confirmed once the session's stream has it, or after this long.
const LISTENING_TIMEOUT: Duration = Duration::from_secs(2);

/// Subscribes at the member that has `uri`, and notes the subscription in the client's session.
pub(super) async fn subscribe(
    client: &Arc<Client>,
    session: &EndpointSession,
    uri: &str,
) -> Result<(), Failure> {
    let member = lookup::member_of_uri(client, uri)?;
    if !has_room_for(&session.state.borrow(), uri) {
        return Err(too_many_subscriptions().into());
    }
    let mut link = Link::open(client, member).await?;
    if link.is_stateless() {
        // The policy and the server are asked now. The session's stream listens from then on.
        member_stream::try_subscription(&link, uri).await?;
    } else {
        member_stream::subscribe_to_uri(&mut link, uri).await?;
    }
    let change = session.update(client.services(), |state| {
        // Other requests may have taken the room while the member was asked.
        if has_room_for(state, uri) {
            let uris = state.subscriptions.entry(member.name().to_owned());
            uris.or_default().insert(uri.to_owned());
        }
    });
    change.await.map_err(Refusal::from)?;
    if !has_room_for(&session.state.borrow(), uri) {
        return Err(too_many_subscriptions().into());
    }

    let has_stream_here = session.state.receiver_count() > 0;
    if link.is_stateless() && has_stream_here {
        let mut listened_to = session.listened_to.subscribe();
        let listening = listened_to.wait_for(|uris| uris.contains(uri));
        tokio::time::timeout(LISTENING_TIMEOUT, listening)
            .await
            .ok();
    }
    Ok(())
}

/// A URI that the session has subscribed to already needs no more room.
fn has_room_for(state: &SessionState, uri: &str) -> bool {
    let subscribed = state.subscriptions.values().flatten();
    let others = subscribed.filter(|other| *other != uri);
    others.map(String::len).sum::<usize>() + uri.len() <= MAX_SUBSCRIBED_BYTES
}

fn too_many_subscriptions() -> Refusal {
    Refusal::Policy(Denial::Denied {
        rule: None,
        message: Some("This session has too many subscriptions; end some first.".into()),
    })
}

pub(super) async fn unsubscribe(
    client: &Arc<Client>,
    session: &EndpointSession,
    uri: &str,
) -> Result<(), Refusal> {
    let subscriptions = session.state.borrow().subscriptions.clone();
    let change = session.update(client.services(), |state| {
        state.subscriptions.retain(|_, uris| {
            uris.remove(uri);
            !uris.is_empty()
        });
    });
    change.await?;
    session
        .listened_to
        .send_if_modified(|uris| uris.remove(uri));

    let params = ObjectWriter::default().text("uri", uri).finish();
    in_each_session(client, async |link| {
        let uris = subscriptions.get(link.member.name());
        // In a session that the caller's clients share, another may want the URI still.
        if link.has_own_session() && uris.is_some_and(|uris| uris.contains(uri)) {
            link.ask_once(
                "resources/unsubscribe",
                &params,
                client.members.list_timeout,
            )
            .await
            .ok();
        }
    })
    .await;
    Ok(())
}
