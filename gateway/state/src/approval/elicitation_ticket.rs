//! The ticket without which a client cannot answer an elicitation.

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use serde::{Deserialize, Serialize};

use super::request::fingerprint;
use super::{Elicitation, ElicitationMode, Request, State};

const PREFIX: &str = "mcp-pep-approval.";

/// What the client must send back with its answer: as the id of a reply, or as `requestState`.
/// It is sealed to its caller, and never reaches the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElicitationTicket {
    pub request_id: String,
    pub call_id: String,
    pub mode: ElicitationMode,
    /// Once the user has agreed to open the page: when the call stops waiting, in milliseconds
    /// since the epoch.
    pub waits_until: Option<i64>,
}

impl ElicitationTicket {
    pub fn seal(&self, keys: &Keys, owner: &Owner) -> Option<String> {
        let plain = serde_json::to_vec(self).ok()?;
        let sealed = keys.sealer.seal(SealKind::Elicitation, owner, &plain)?;
        Some(format!("{PREFIX}{sealed}"))
    }

    /// Reads a ticket, if it was made for `owner`. It may have been used, or replaced.
    pub fn open(text: &str, keys: &Keys, owner: &Owner) -> Option<Self> {
        let sealed = text.strip_prefix(PREFIX)?.as_bytes();
        let plain = keys.sealer.open(SealKind::Elicitation, owner, sealed)?;
        serde_json::from_slice(&plain).ok()
    }

    /// Whether the ticket was made for the call with this fingerprint.
    pub fn is_for_call(&self, call: &str) -> bool {
        fingerprint(&self.request_id) == call
    }

    /// What `request` says of this ticket's elicitation, unless that was dismissed or replaced.
    pub fn find_in<'a>(&self, request: &'a Request) -> Option<&'a Elicitation> {
        let elicitation = request.elicitation.as_ref()?;
        (request.id == self.request_id && elicitation.call_id == self.call_id)
            .then_some(elicitation)
    }

    /// Whether `request` still takes an answer with this ticket.
    pub fn is_open_in(&self, request: &Request) -> bool {
        let elicitation = self.find_in(request);
        request.state == State::Pending && elicitation.is_some_and(|found| !found.is_answered)
    }
}
