//! The gateway's own elicitations on the wire: what a client is sent, and what it answers.
//! `obligations/ask_user.rs` decides when to ask.

mod answer;
mod call_stream;
pub(super) mod messages;

pub(super) use answer::{Answer, Choice};
pub(super) use call_stream::{CallStream, serve_with_stream};
pub(super) use messages::Question;
