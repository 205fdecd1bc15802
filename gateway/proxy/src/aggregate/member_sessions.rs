//! Finding, storing and ending the sessions that the gateway has with members.
//!
//! A session is in a slot of this replica. One that serves a single client's session is also in that
//! session's stored state, where other replicas find it.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::client::Client;
use super::link::{Link, Revision, has_own_session};
use crate::endpoint::Member;
use crate::sessions::{EndpointSession, MemberSession, SessionSlot};

impl Link {
    /// Returns the link if a session with the member is open, whichever replica opened it.
    pub(super) fn if_in_session(client: &Arc<Client>, member: &Arc<Member>) -> Option<Self> {
        let slot = slot_of(client, member);
        let session = slot
            .current()
            .or_else(|| adopt_stored(client, member, &slot))?;
        Some(Self::new(client, member, Revision::Session(slot, session)))
    }

    /// Lets go of a session that the member has forgotten.
    pub(super) async fn forget_session(&self) {
        let Revision::Session(slot, ended) = &self.revision else {
            return;
        };
        if let Some(session) = stored_in(&self.client, &self.member) {
            let stored = ended.to_stored();
            let server = self.member.name();
            let removal = session.update(self.client.services(), |state| {
                if state.members.get(server) == Some(&stored) {
                    state.members.remove(server);
                }
            });
            removal.await.ok();
        }
        slot.clear(ended);
    }

    /// Tells the member that the session is over.
    pub(super) async fn close(&self) {
        if let Revision::Session(slot, session) = &self.revision {
            slot.clear(session);
            if session.id.is_some() {
                self.send(self.own_request(http::Method::DELETE, Bytes::new()))
                    .await;
            }
        }
    }
}

/// Returns the slot of the session in which this client calls the member.
pub(super) fn slot_of(client: &Client, member: &Member) -> Arc<SessionSlot> {
    if member.is_shared() {
        return member.backend().observed.shared_session.clone();
    }
    let table = &client.sessions().with_members;
    let owner = client.owner_at(member);
    match &client.session {
        None => table.get_or_default(&owner, b""),
        Some(session) if has_own_session(client, member) => {
            table.get_or_default(&owner, session.id.as_bytes())
        }
        // A server is told the client's version and capabilities once, so they must be the same.
        Some(session) => {
            let key = [&*session.version, &session.profile.capabilities].concat();
            table.get_or_default(&owner, key.as_bytes())
        }
    }
}

/// Runs `act` in each session that is open with a member, and waits no longer than for a list.
pub(super) async fn in_each_session<F: Future<Output = ()>>(
    client: &Arc<Client>,
    act: impl Fn(Link) -> F,
) {
    let members = client.members().filter(|member| !member.is_shared());
    let links = members.filter_map(|member| Link::if_in_session(client, member));
    let acts: Vec<_> = links.map(act).collect();
    tokio::time::timeout(client.members.list_timeout, join_all(acts))
        .await
        .ok();
}

/// Returns the client's session, if the session with the member is stored in it.
fn stored_in<'a>(client: &'a Client, member: &Member) -> Option<&'a EndpointSession> {
    client
        .session
        .as_deref()
        .filter(|_| has_own_session(client, member))
}

fn stored_session(client: &Client, member: &Member) -> Option<MemberSession> {
    let state = stored_in(client, member)?.state.borrow();
    MemberSession::from_stored(state.members.get(member.name())?, &client.owner_at(member))
}

fn adopt_stored(
    client: &Client,
    member: &Member,
    slot: &SessionSlot,
) -> Option<Arc<MemberSession>> {
    let session = Arc::new(stored_session(client, member)?);
    slot.session.send_replace(Some(session.clone()));
    Some(session)
}

/// Returns whether the session with this fingerprint is still the client's session with the member.
/// Another replica may have opened it a moment ago, and this one then takes it over.
pub(super) async fn find_session(
    client: &Arc<Client>,
    member: &Arc<Member>,
    fingerprint: &str,
) -> bool {
    let link = Link::if_in_session(client, member);
    if link.is_some_and(|link| link.session_fingerprint() == fingerprint) {
        return true;
    }
    let Some(clients_session) = stored_in(client, member) else {
        return false;
    };
    clients_session.refresh_now(client.services()).await;
    let Some(stored) =
        stored_session(client, member).filter(|stored| stored.fingerprint() == fingerprint)
    else {
        return false;
    };
    slot_of(client, member)
        .session
        .send_replace(Some(Arc::new(stored)));
    true
}

/// Stores a new session for the other replicas. If one of them has stored its own first, this returns
/// the link through that session.
pub(super) async fn store(
    client: &Arc<Client>,
    member: &Arc<Member>,
    session: &MemberSession,
) -> Option<Link> {
    let clients_session = stored_in(client, member)?;
    let ours = session.to_stored();
    let insertion = clients_session.update(client.services(), |state| {
        let entry = state.members.entry(member.name().to_owned());
        entry.or_insert_with(|| ours.clone());
    });
    // If this fails, another replica only opens a session of its own.
    insertion.await.ok();
    if clients_session.state.borrow().members.get(member.name()) == Some(&ours) {
        return None;
    }
    Link::if_in_session(client, member)
}
