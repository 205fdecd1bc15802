//! Finding out which revision a member speaks, and opening the session with it.
//!
//! A member is spoken to in the client's own kind of revision if it has that, since nothing is then
//! lost in translation.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::HeaderValue;
use mcp_pep_wire::client_messages::INITIALIZED;
use mcp_pep_wire::json::{ObjectWriter, Value};
use mcp_pep_wire::mirror;
use mcp_pep_wire::translate::ClientProfile;

use super::ask::{Answer, Failure};
use super::client::Client;
use super::link::{Link, Revision, has_own_session};
use crate::backend::ProtocolFeature;
use crate::endpoint::Member;
use crate::pipeline::take_refusal;
use crate::refusal::Refusal;
use crate::sessions::{EndpointSession, MemberSession, SessionSlot};

/// A handshake may take this long. It outlasts a list's wait, so a slow starter is ready for the next.
const OPENING_TIMEOUT: Duration = Duration::from_secs(60);
/// Each session keeps its handshake for the instructions and capabilities, unless it is larger than this.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;
const DISCOVER: &str = "server/discover";
/// Only a stateless server has these errors.
const STATELESS_CODES: std::ops::RangeInclusive<i64> = -32029..=-32020;

impl Link {
    /// Returns the link if the member can be called at once.
    pub(super) fn if_ready(client: &Arc<Client>, member: &Arc<Member>) -> Option<Self> {
        if uses_stateless_revision(client, member)? {
            return Some(Self::new(client, member, Revision::Stateless));
        }
        Self::if_in_session(client, member)
    }

    /// Returns the link if a session with the member is open, whichever replica opened it.
    pub(super) fn if_in_session(client: &Arc<Client>, member: &Arc<Member>) -> Option<Self> {
        let slot = slot_of(client, member);
        let session = slot
            .current()
            .or_else(|| adopt_stored(client, member, &slot))?;
        Some(Self::new(client, member, Revision::Session(slot, session)))
    }

    /// Makes whichever handshake is still needed. That goes on even if this future is dropped.
    pub(super) async fn open(client: &Arc<Client>, member: &Arc<Member>) -> Result<Self, Refusal> {
        if let Some(link) = Self::if_ready(client, member) {
            return Ok(link);
        }
        let negotiating = negotiate(client.clone(), member.clone());
        let permit = client.permit_for_request(member)?;
        let opening = tokio::spawn(async move {
            let _permit = permit;
            tokio::time::timeout(OPENING_TIMEOUT, negotiating).await
        });
        match opening.await {
            Ok(Ok(link)) => link,
            Ok(Err(_)) | Err(_) => Err(Refusal::OUT_OF_TIME),
        }
    }

    /// This is empty if the link has no session.
    pub(super) fn session_fingerprint(&self) -> String {
        match &self.revision {
            Revision::Session(_, session) => session.fingerprint(),
            _ => String::new(),
        }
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

    pub(super) async fn reopen(&mut self) -> Result<(), Refusal> {
        self.forget_session().await;
        *self = Self::open(&self.client, &self.member).await?;
        Ok(())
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

/// Returns `None` while the member has yet to be asked.
fn uses_stateless_revision(client: &Client, member: &Member) -> Option<bool> {
    let observed = &member.backend().observed;
    match client.session {
        None => observed.has(ProtocolFeature::Stateless),
        Some(_) => Some(observed.has(ProtocolFeature::Sessions) == Some(false)),
    }
}

/// The place of the session in which this client calls the member.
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

/// The client's session, if the one with the member is stored in it.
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

async fn negotiate(client: Arc<Client>, member: Arc<Member>) -> Result<Link, Refusal> {
    let observed = &member.backend().observed;
    let stateless = Link::new(&client, &member, Revision::Stateless);
    if client.session.is_none() && speaks_stateless(&client, &member).await? {
        return Ok(stateless);
    }
    let failure = match open_session(&client, &member).await {
        Ok(link) => return Ok(link),
        Err(failure) => failure,
    };
    if failure.is_rejection() {
        // The server may have been upgraded since it was last asked.
        observed.forget(ProtocolFeature::Stateless);
        if speaks_stateless(&client, &member).await? {
            if client.session.is_none() {
                return Ok(stateless);
            }
            if !opens_sessions_for_others(&client, &member).await {
                observed.note(ProtocolFeature::Sessions, false);
                return Ok(stateless);
            }
        }
    }
    Err(failure.into_refusal("initialize"))
}

/// Whether a member that has rejected this client's `initialize` accepts a plain one. It has then
/// rejected only the client's revision or capabilities.
async fn opens_sessions_for_others(client: &Client, member: &Arc<Member>) -> bool {
    let plain = client.without_profile();
    let Ok(session) = initialize(&plain, member).await else {
        return false;
    };
    let revision = Revision::Session(Arc::default(), Arc::new(session));
    Link::new(&plain, member, revision).close().await;
    true
}

/// Fails, and remembers nothing, if the answer proves nothing.
async fn speaks_stateless(client: &Client, member: &Arc<Member>) -> Result<bool, Refusal> {
    let observed = &member.backend().observed;
    let _discovering = observed.discovering.lock().await;
    if let Some(is_known_to) = observed.has(ProtocolFeature::Stateless) {
        return Ok(is_known_to);
    }
    let has_revision = |versions: Value<'_>| {
        let mut versions = versions.elements().filter_map(Value::text);
        versions.any(|version| version == mirror::FIRST_STATELESS)
    };
    let link = Link::new(&client.without_profile(), member, Revision::Stateless);
    let is_stateless = match discover(&link, OPENING_TIMEOUT).await {
        Ok(answer) => answer
            .result()
            .get("supportedVersions")
            .is_some_and(has_revision),
        Err(failure) if failure.is_rejection() => {
            let supported = failure
                .error()
                .and_then(|error| error.at(&["data", "supported"]));
            let has_stateless_code = failure
                .code()
                .is_some_and(|code| STATELESS_CODES.contains(&code));
            has_stateless_code && supported.is_none_or(has_revision)
        }
        Err(failure) => return Err(failure.into_refusal(DISCOVER)),
    };
    observed.note(ProtocolFeature::Stateless, is_stateless);
    Ok(is_stateless)
}

pub(super) async fn discover(link: &Link, timeout: Duration) -> Result<Answer, Failure> {
    link.ask_once(DISCOVER, "{}", timeout).await
}

async fn open_session(client: &Arc<Client>, member: &Arc<Member>) -> Result<Link, Failure> {
    let slot = slot_of(client, member);
    let _opening = slot.opening.lock().await;
    if let Some(link) = Link::if_in_session(client, member) {
        return Ok(link);
    }
    let session = Arc::new(initialize(client, member).await?);
    let link = Link::new(
        client,
        member,
        Revision::Session(slot.clone(), session.clone()),
    );
    if let Some(refusal) = take_refusal(&mut link.notify(INITIALIZED.into()).await) {
        return Err(refusal.into());
    }
    link.restore_log_level().await;

    if let Some(clients_session) = stored_in(client, member) {
        let ours = session.to_stored();
        let insertion = clients_session.update(client.services(), |state| {
            let entry = state.members.entry(member.name().to_owned());
            entry.or_insert_with(|| ours.clone());
        });
        // If this fails, another replica only opens a session of its own.
        insertion.await.ok();
        let is_ours = clients_session.state.borrow().members.get(member.name()) == Some(&ours);
        if !is_ours && let Some(first) = Link::if_in_session(client, member) {
            link.close().await;
            return Ok(first);
        }
    }
    slot.session.send_replace(Some(session));
    Ok(link)
}

async fn initialize(client: &Arc<Client>, member: &Arc<Member>) -> Result<MemberSession, Failure> {
    let (profile, wanted) = match &client.session {
        _ if member.is_shared() => (gateways_profile(), mirror::LAST_WITH_SESSIONS),
        Some(session) => (session.profile.clone(), &*session.version),
        None => (
            client.profile().without_server_requests(),
            mirror::LAST_WITH_SESSIONS,
        ),
    };
    let proposed = proposed_version(member, wanted);
    let link = Link::new(client, member, Revision::NoSessionYet);
    let params = profile.initialize_params(proposed);
    let answer = link
        .ask_once("initialize", &params, OPENING_TIMEOUT)
        .await?;

    let agreed = answer.result().get("protocolVersion").and_then(Value::text);
    let version = agreed.filter(|agreed| !mirror::is_stateless(agreed));
    let version = version.and_then(|version| HeaderValue::from_str(&version).ok());
    Ok(MemberSession {
        id: answer.session_id,
        owner: client.owner_at(member),
        version: version.ok_or(Refusal::UpstreamFailed {
            sent: false,
            cause: "its answer to initialize names no revision with sessions".into(),
        })?,
        handshake: (answer.document.size() <= MAX_HANDSHAKE_BYTES)
            .then(|| Arc::new(answer.document)),
    })
}

/// The wanted revision, unless the member's `protocol_versions` has only others.
fn proposed_version<'a>(member: &Member, wanted: &'a str) -> &'a str {
    let Some(allowed) = &member.backend().settings.protocol_versions else {
        return wanted;
    };
    let with_sessions = allowed
        .iter()
        .filter(|version| !mirror::is_stateless(version));
    match with_sessions.max() {
        Some(newest) if !allowed.contains(&wanted) => newest,
        _ => wanted,
    }
}

/// A shared process is told of no caller, and may ask nothing of any.
fn gateways_profile() -> ClientProfile {
    let mut info = ObjectWriter::default();
    info.text("name", "mcp-pep")
        .text("version", env!("CARGO_PKG_VERSION"));
    ClientProfile {
        info: info.finish(),
        ..ClientProfile::default()
    }
}
