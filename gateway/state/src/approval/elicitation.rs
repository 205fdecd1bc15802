//! Asking a request's own user through their client. The request names the one copy of its call
//! that is asking.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ElicitationMode {
    /// The client shows the call, and its answer is the user's vote.
    Form,
    /// The client opens the request's page, where the user votes.
    Url,
}

/// The copy of a call that asks its user. A later copy takes its place, so that at most one waits
/// for each request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elicitation {
    pub call_id: String,
    /// A keyed hash of the session and JSON-RPC id by which the client may cancel that call.
    pub cancel_key: Option<String>,
    pub is_answered: bool,
}
