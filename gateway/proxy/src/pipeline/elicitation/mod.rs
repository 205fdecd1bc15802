//! The gateway's own elicitations on the wire: what a client is sent, and what it answers.
//! `obligations/ask_user.rs` decides when to ask.

mod answer;
mod call_stream;
pub(super) mod messages;

use std::time::Duration;

use mcp_pep_wire::Method;

pub(super) use answer::{Answer, Choice};
pub(super) use call_stream::{CallStream, serve_with_stream};
pub(super) use messages::Question;

/// A 2026-07-28 call waits for its user in rounds of this length, well within the minute that
/// clients allow.
pub(super) const ROUND_LENGTH: Duration = Duration::from_secs(25);
/// The most rounds of one wait. The official clients give up after ten.
pub(super) const MAX_ROUNDS: u8 = 6;

/// Whether the gateway may ask the user a question during a request with this method.
pub(super) fn can_ask_during(method: Method) -> bool {
    matches!(
        method,
        Method::CallTool | Method::GetPrompt | Method::ReadResource
    )
}
