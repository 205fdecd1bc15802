//! The private parsers of cookies, ids and trace context, as `tests/fuzz` calls them.

use std::ops::Range;

use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Sealer;
use mcp_pep_policy::Policy;

use crate::cause::Cause;
use crate::cookies::Cookies;
use crate::ids::{self, RequestIds, Session, event_id};
use crate::telemetry::remote_span;

/// Returns the `Cookie` header that follows from these `Set-Cookie` headers.
pub fn cookie_header(set_cookies: &[HeaderValue]) -> Option<HeaderValue> {
    cookies_from(set_cookies).header()
}

pub fn seal_session(
    sealer: &Sealer,
    owner: &Owner,
    id: &HeaderValue,
    set_cookies: &[HeaderValue],
) -> Option<HeaderValue> {
    Session::seal(sealer, owner, id, &cookies_from(set_cookies))
}

/// Returns the server's id for the session, and the `Cookie` header.
pub fn open_session(
    sealer: &Sealer,
    owner: &Owner,
    sealed: &HeaderValue,
) -> Option<(HeaderValue, Option<HeaderValue>)> {
    let session = Session::open(sealer, owner, sealed)?;
    Some((session.id, session.cookie))
}

pub fn seal_event_id(sealer: &Sealer, owner: &Owner, client_id: &str, id: &[u8]) -> Option<String> {
    let request = RequestIds {
        call_id: "call".into(),
        client_id: client_id.into(),
        cause: Cause::ForgottenCall,
    };
    event_id::seal(sealer, owner, Some(&request), id)
}

/// Returns the client's id for the request, and the server's id for the event.
pub fn open_event_id(
    sealer: &Sealer,
    owner: &Owner,
    policy: &Policy,
    sealed: &[u8],
) -> Option<(String, HeaderValue)> {
    let resumption = event_id::open(sealer, owner, policy, sealed).ok()??;
    Some((resumption.request.client_id.into(), resumption.event_id))
}

pub fn upstream_id(call_id: &str, is_integer: bool) -> String {
    ids::upstream_id(call_id, is_integer)
}

/// If `json` starts with an upstream id, returns its range and whether it is this call's.
pub fn find_upstream_id(json: &[u8], call_id: &str) -> Option<(Range<usize>, bool)> {
    let (id, range) = ids::find_upstream_id(json)?;
    Some((range, id.is_of(call_id)))
}

/// Returns the trace id and the span id that the headers name, with a hyphen between them.
pub fn parent_span(traceparent: &str, tracestate: &str) -> Option<String> {
    let span = remote_span(|name| match name.as_str() {
        "traceparent" => Some(traceparent.into()),
        _ => Some(tracestate.into()),
    })?;
    Some(format!("{}-{}", span.trace_id(), span.span_id()))
}

fn cookies_from(set_cookies: &[HeaderValue]) -> Cookies {
    let mut cookies = Cookies::default();
    cookies.update(set_cookies, "server");
    cookies
}
