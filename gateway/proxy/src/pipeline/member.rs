//! What is particular to a request that an aggregate makes of a member. It takes every step that a
//! client's own request takes.

use std::sync::Arc;

use http::header::COOKIE;
use http::request::Parts;
use http::{HeaderMap, Response};
use mcp_pep_auth::token::{Identity, RejectionCause, Scheme};
use mcp_pep_common::net::Body;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::mirror;

use crate::backend::{BackendCaller, ClientSession};
use crate::ids::Session;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::response::ResponseFilter;
use crate::runtime::RequestContext;

/// An extension of a request that is decided and recorded, but not sent.
#[derive(Clone)]
pub(crate) enum Substitute {
    /// The server cannot be reached. The policy's own refusal still comes before this one.
    Refusal(Arc<Refusal>),
    /// The list is made of the pinned definitions, so that no process is started for it.
    PinnedList(Section),
}

/// Takes the place of verifying the token, and its proof of possession, which is good only once.
pub(super) fn admit(
    context: &RequestContext,
    identity: &Arc<Identity>,
    recorder: &mut CallRecorder,
) -> Result<BackendCaller, Refusal> {
    recorder.note(|decision| decision.endpoint = Some((&context.endpoint.settings.name).into()));
    if identity.is_bound_to_key() {
        recorder.note_scheme(Scheme::Dpop);
    }
    if !context.endpoint.admits(identity) {
        let detail = "the server's own `issuers` or `dpop` does not allow this token";
        return Err(identity
            .reject(RejectionCause::UnknownIssuer, detail)
            .into());
    }
    let caller = context.backend().caller(identity.clone());
    recorder.note_caller(*caller.owner(), caller.audit_fields(), &context.peer);
    Ok(caller)
}

/// Returns the section to list from the pins, if the request is for that.
pub(super) fn take_substitute(head: &mut Parts) -> Result<Option<Section>, Refusal> {
    match head.extensions.remove() {
        None => Ok(None),
        Some(Substitute::PinnedList(section)) => Ok(Some(section)),
        Some(Substitute::Refusal(refusal)) => {
            Err(Arc::into_inner(refusal).unwrap_or(Refusal::UpstreamUnavailable { sent: false }))
        }
    }
}

/// Fails if the server has forgotten the request's session. The call has then not run, so what it
/// has spent is given back, and the aggregate may repeat it in a new session.
pub(super) async fn check_session(filter: &ResponseFilter) -> Result<(), Refusal> {
    let sealer = &filter.context.keys().sealer;
    let reopened =
        |session: &Session| Session::open(sealer, filter.caller.owner(), &session.sealed);
    let Some(session) = filter.session.as_deref().and_then(reopened) else {
        return Ok(());
    };
    let mut headers = HeaderMap::new();
    headers.insert(&mirror::SESSION_ID, session.id);
    if let Some(cookie) = session.cookie {
        headers.insert(COOKIE, cookie);
    }
    if ClientSession::has_ended(filter.context.backend(), &filter.caller, headers).await {
        return Err(Refusal::MemberSessionEnded);
    }
    Ok(())
}

pub(super) fn attach_refusal(response: &mut Response<Body>, refusal: Refusal) {
    response.extensions_mut().insert(Arc::new(refusal));
}

/// Returns the refusal that a member's response renders, if the server's own response never began.
pub(crate) fn take_refusal(response: &mut Response<Body>) -> Option<Refusal> {
    Arc::into_inner(response.extensions_mut().remove::<Arc<Refusal>>()?)
}
