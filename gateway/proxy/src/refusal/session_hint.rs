//! Explaining a server's rejection of a call that named no session.
//!
//! The server's status and words stay as they are, since clients learn a server's revision from them.
//! A JSON-RPC error is left alone, and only plain text or an empty body gains a paragraph.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{HeaderValue, StatusCode};

use crate::message::RequestInfo;

const PLAIN_TEXT: &str = "text/plain";
const WITH_SESSIONS: &str = "mcp-pep: This call named no session, and the server may need one. \
    Send `initialize` first, and repeat the Mcp-Session-Id header of its answer in each call.";
const STATELESS: &str = "mcp-pep: This call's protocol revision has no sessions, and the server may \
    need one. Open a session with `initialize`, or have an operator put the server behind one of the \
    gateway's `endpoints`, which translate between revisions.";

/// Whether servers answer with this status to a call that lacks the session they need.
pub(crate) fn may_ask_for_session(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY
    )
}

/// Returns the body of the server's rejection, with the gateway's advice after it where that fits.
#[cold]
pub(crate) fn with_session_hint(request: &RequestInfo, head: &mut Parts, body: Bytes) -> Bytes {
    let is_call =
        request.id.is_some() && request.method.is_some_and(|method| !method.is_handshake());
    let content_type = head.headers.get(CONTENT_TYPE);
    let is_plain_text =
        content_type.is_none_or(|value| value.as_bytes().starts_with(PLAIN_TEXT.as_bytes()));
    let servers_text = body.trim_ascii_end();
    let may_be_json = servers_text.contains(&b'{');
    if !is_call || may_be_json || !(is_plain_text || servers_text.is_empty()) {
        return body;
    }
    let mut text = servers_text.to_vec();
    if text.is_empty() {
        head.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT));
    } else {
        text.extend_from_slice(b"\n\n");
    }
    let advice = if request.stateless {
        STATELESS
    } else {
        WITH_SESSIONS
    };
    text.extend_from_slice(format!("{advice} (Call id: {})\n", request.call_id).as_bytes());
    text.into()
}
