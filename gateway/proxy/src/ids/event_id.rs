//! The ids of a stream's events, sealed to their caller and their request.
//!
//! A server looks up `Last-Event-ID` in a store that all its sessions share, and replays what follows.

use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{SealKind, Sealer};
use mcp_pep_policy::Policy;

use super::request_id::RequestIds;
use crate::cause::Cause;

/// Where a client asks to resume a request's stream.
pub(crate) struct Resumption {
    pub(crate) request: RequestIds,
    /// The server's own id for the last event that the client saw.
    pub(crate) event_id: HeaderValue,
}

/// The id was sealed for someone else, or under other keys.
pub(crate) struct ForeignEventId;

/// Seals an event's id. With no `request`, the event is on a session's GET stream, and its id
/// resumes nothing.
pub(crate) fn seal(
    sealer: &Sealer,
    owner: &Owner,
    request: Option<&RequestIds>,
    id: &[u8],
) -> Option<String> {
    let call_id = request.map_or("", |ids| &ids.call_id);
    let client_id = request.map_or("", |ids| &ids.client_id);
    // None of these three parts can hold a line end.
    let mut plain = [call_id.as_bytes(), client_id.as_bytes(), id].join(&b'\n');
    if let Some(summary) = request.and_then(|ids| ids.cause.for_event_id()) {
        plain.push(b'\n');
        plain.extend(summary.as_bytes());
    }
    sealer.seal(SealKind::Event, owner, &plain)
}

/// Opens a `Last-Event-ID`. Returns `None` where the stream goes on from now. Servers keep the events
/// of all sessions' GET streams together, so those are never replayed.
pub(crate) fn open(
    sealer: &Sealer,
    owner: &Owner,
    policy: &Policy,
    id: &[u8],
) -> Result<Option<Resumption>, ForeignEventId> {
    if !Sealer::might_be_sealed(id) {
        return Ok(None);
    }
    let plain = sealer
        .open(SealKind::Event, owner, id)
        .ok_or(ForeignEventId)?;
    let mut parts = plain.splitn(4, |byte| *byte == b'\n');
    let call_id = parts.next().unwrap_or_default();
    let client_id = parts.next().unwrap_or_default();
    let event_id = parts.next().unwrap_or_default();
    let request = RequestIds {
        call_id: str::from_utf8(call_id).unwrap_or_default().into(),
        client_id: str::from_utf8(client_id).unwrap_or_default().into(),
        cause: parts
            .next()
            .map_or(Cause::Other, |summary| Cause::restore(policy, summary)),
    };
    if request.call_id.is_empty() {
        return Ok(None);
    }
    let event_id = HeaderValue::from_bytes(event_id).map_err(|_| ForeignEventId)?;
    Ok(Some(Resumption { request, event_id }))
}
