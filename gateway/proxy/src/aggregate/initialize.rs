//! Opening a session with a member.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use mcp_pep_wire::client_messages::INITIALIZED;
use mcp_pep_wire::json::{ObjectWriter, Value};
use mcp_pep_wire::mirror;
use mcp_pep_wire::translate::ClientProfile;

use super::ask::Failure;
use super::client::Client;
use super::link::{Link, Revision};
use super::member_sessions;
use crate::endpoint::Member;
use crate::pipeline::take_refusal;
use crate::refusal::Refusal;
use crate::sessions::MemberSession;

/// A handshake may take this long. It outlasts a list's wait, so a slow starter is ready for the next.
pub(super) const OPENING_TIMEOUT: Duration = Duration::from_secs(60);
/// Each session keeps its handshake for the instructions and capabilities, unless it is larger than this.
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;

/// Returns the link through the session that is open already, or else through a new one.
pub(super) async fn open_session(
    client: &Arc<Client>,
    member: &Arc<Member>,
) -> Result<Link, Failure> {
    let slot = member_sessions::slot_of(client, member);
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
    send_log_level(&link).await;

    if let Some(first) = member_sessions::store(client, member, &session).await {
        link.close().await;
        return Ok(first);
    }
    slot.session.send_replace(Some(session));
    Ok(link)
}

/// Sends `initialize`, and returns the session that the answer describes.
pub(super) async fn initialize(
    client: &Arc<Client>,
    member: &Arc<Member>,
) -> Result<MemberSession, Failure> {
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

/// Returns the wanted revision, unless the member's `protocol_versions` has only others.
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

/// Tells the member the log level that the client has set, if any. Not every server has levels.
pub(super) async fn send_log_level(link: &Link) {
    let session = link.client.session.as_ref();
    let Some(level) = session.and_then(|session| session.log_level()) else {
        return;
    };
    if link.member.is_shared() {
        return;
    }
    let params = ObjectWriter::default().text("level", &level).finish();
    let timeout = link.client.members.list_timeout;
    link.ask_once("logging/setLevel", &params, timeout)
        .await
        .ok();
}
