//! Which protocol revision a client's request speaks, and whether it keeps to that revision.

use http::request::Parts;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::Kind;
use mcp_pep_wire::translate::CLIENT_CAPABILITIES;
use mcp_pep_wire::{Malformed, Method, mirror};

use crate::message::ParsedMessage;
use crate::refusal::Refusal;

/// Returns the revision that the request speaks, which for an `initialize` is the one agreed on.
pub(super) fn check(
    head: &Parts,
    message: Option<&ParsedMessage<'_>>,
) -> Result<&'static str, Refusal> {
    let stated = match message {
        Some(message) => mirror::check(&head.headers, message)?,
        None => mirror::stated_version(&head.headers)?.unwrap_or(mirror::DEFAULT_VERSION),
    };
    let known = mirror::KNOWN_VERSIONS
        .into_iter()
        .find(|known| *known == stated);
    if message.is_some_and(|message| opens_session(message, stated)) {
        let agreed = known.filter(|version| !mirror::is_stateless(version));
        return Ok(agreed.unwrap_or(mirror::LAST_WITH_SESSIONS));
    }
    let version = known.ok_or_else(|| Refusal::Version {
        requested: truncated(stated).into_owned(),
        supported: mirror::KNOWN_VERSIONS.into(),
    })?;
    if mirror::is_stateless(version) {
        check_stateless(message.ok_or(Refusal::HttpMethod)?)?;
    }
    Ok(version)
}

/// An `initialize` that proposes nothing, and has the stateless revision in its `_meta`, is a request of
/// that revision, which has no such method.
fn opens_session(message: &ParsedMessage<'_>, stated_version: &str) -> bool {
    if message.method != Method::Initialize {
        return false;
    }
    let proposal = message
        .params
        .and_then(|params| params.get("protocolVersion"));
    proposal.is_some() || !mirror::is_stateless(stated_version)
}

/// A member with sessions would not make these checks of the stateless revision.
fn check_stateless(message: &ParsedMessage<'_>) -> Result<(), Refusal> {
    if message.id.is_none() {
        return Ok(());
    }
    let capabilities = message.meta.and_then(|meta| meta.get(CLIENT_CAPABILITIES));
    if capabilities.is_none_or(|capabilities| capabilities.kind() != Kind::Object) {
        return Err(Malformed::Param(CLIENT_CAPABILITIES, "an object in `params._meta`").into());
    }
    match message.method {
        Method::Initialize | Method::Ping | Method::SetLogLevel | Method::ListTasks => {
            Err(Refusal::UnknownMethod)
        }
        Method::Extension if Method::named(&message.method_name).has_legacy_subject() => {
            Err(Refusal::UnknownMethod)
        }
        _ => Ok(()),
    }
}
