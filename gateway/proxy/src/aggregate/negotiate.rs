//! Finding out which revision a member speaks, and connecting to it in that revision.
//!
//! A member is spoken to in the client's own kind of revision if it has that, since nothing is then
//! lost in translation.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_wire::json::Value;
use mcp_pep_wire::mirror;

use super::ask::{Answer, Failure};
use super::client::Client;
use super::initialize::{OPENING_TIMEOUT, initialize, open_session};
use super::link::{Link, Revision};
use crate::backend::ProtocolFeature;
use crate::endpoint::Member;
use crate::refusal::Refusal;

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

    /// Replaces a session that the member has forgotten.
    pub(super) async fn reopen(&mut self) -> Result<(), Refusal> {
        self.forget_session().await;
        *self = Self::open(&self.client, &self.member).await?;
        Ok(())
    }

    /// Makes a request, which is repeated in a new session if the member has forgotten its last.
    pub(super) async fn ask(
        &mut self,
        method: &str,
        params: &str,
        timeout: Duration,
    ) -> Result<Answer, Failure> {
        match self.ask_once(method, params, timeout).await {
            Err(Failure::Refused(Refusal::MemberSessionEnded)) => {
                self.reopen().await?;
                self.ask_once(method, params, timeout).await
            }
            answer => answer,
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
