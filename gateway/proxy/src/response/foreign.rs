//! Telling an MCP server's answer from that of something in front of it.

use bytes::Bytes;
use http::StatusCode;
use http::response::Parts;
use memchr::memmem;

use super::Relay;
use crate::not_mcp::{NotMcp, is_html};
use crate::refusal::Refusal;

/// Clients read these statuses, whatever the body, to learn a server's revision, that a session has
/// ended, or that there is no GET stream.
const PROTOCOL_STATUSES: [u16; 3] = [400, 404, 405];
/// Servers' SDKs also reject a request with these and a line of text, which a client's probe for the
/// revision must see.
const REJECTION_STATUSES: [u16; 5] = [406, 409, 410, 415, 422];
const BYTE_ORDER_MARK_START: u8 = 0xEF;

impl Relay {
    /// Fails if the response is not MCP. `body` is all of it, or the start of a long one.
    /// `has_answer` says that a result or an error was found in it, or may still come.
    pub(super) fn check_is_mcp(
        &self,
        head: &Parts,
        body: &[Bytes],
        has_answer: bool,
    ) -> Result<(), Refusal> {
        let first_byte = body
            .iter()
            .find_map(|chunk| chunk.trim_ascii_start().first());
        let is_json = matches!(first_byte, Some(&(b'{' | b'[' | BYTE_ORDER_MARK_START)));
        let is_success = head.status.is_success();
        if is_success && (first_byte.is_none() || (is_json && has_answer)) {
            return Ok(());
        }
        // An API gateway's error is often JSON with an `error` member too.
        let is_message = is_json && memmem::find(&body.concat(), br#""jsonrpc""#).is_some();
        let backend = self.filter.context.backend();
        if is_message || backend.upstream.url().is_none() {
            return Ok(());
        }
        let is_page = is_html(&head.headers) && first_byte == Some(&b'<');
        let needs_answer = self.filter.request.id.is_some() && head.status != StatusCode::ACCEPTED;
        let status = head.status.as_u16();
        let is_harmless = REJECTION_STATUSES.contains(&status) || (is_success && !needs_answer);
        let is_relayed = PROTOCOL_STATUSES.contains(&status) || is_harmless;
        if is_relayed && !is_page {
            return Ok(());
        }
        let answer = NotMcp::of(head.status, &head.headers);
        // Web frameworks answer a GET or a DELETE that the server lacks with a page.
        if self.filter.request.method.is_some() || !PROTOCOL_STATUSES.contains(&status) {
            answer.log(&backend.settings.name, self.answered_by.as_ref());
        }
        if PROTOCOL_STATUSES.contains(&status) {
            return Ok(());
        }
        Err(Refusal::NotMcp(answer))
    }
}
