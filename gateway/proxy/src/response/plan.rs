//! How closely a response must be read.

use std::sync::Arc;

use mcp_pep_policy::Handle;
use mcp_pep_state::approval::Round;
use mcp_pep_wire::{Message, Method};

use crate::backend::Backend;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResponsePlan {
    /// Bytes pass unparsed, and a long response streams through. They are skimmed on the way for
    /// the keys in [`mcp_pep_wire::watched`], and a message that has one is inspected after all.
    Passthrough,
    /// Every message is parsed and edited. What cannot be parsed is never relayed.
    Inspect,
    /// The policy judges the answer, which parses it. A result then gets only the edits of
    /// `Passthrough`, which spares it a second parse. Any other message is inspected.
    Judge,
}

/// What must be done to the response of a call that had obligations.
pub(crate) struct ResponseObligations {
    /// If the server asks for more input, the caller gets a ticket for the next round.
    pub(crate) round: Option<Round>,
    /// The handles in the result become the caller's.
    pub(crate) handles: Vec<Arc<Handle>>,
}

impl ResponsePlan {
    pub(crate) fn new(
        backend: &Backend,
        message: Option<&Message<'_>>,
        is_open_ended: bool,
        obligations: Option<&ResponseObligations>,
    ) -> Self {
        let needs_inspection = is_open_ended
            || !backend.settings.withheld.is_empty()
            || obligations.is_some_and(|obligations| !obligations.handles.is_empty())
            || message.is_some_and(|message| answer_needs_edit(backend, message));
        if needs_inspection {
            Self::Inspect
        } else {
            Self::Passthrough
        }
    }
}

/// The answers to these requests are known to need an edit, wherever in them it falls.
fn answer_needs_edit(backend: &Backend, request: &Message<'_>) -> bool {
    let is_cacheable = request.method == Method::ReadResource && request.version.is_some();
    // A handshake has instructions to compare with their pin, and names protocol versions.
    let is_checked_handshake = request.method.is_handshake()
        && (backend.pins.is_some() || backend.settings.protocol_versions.is_some());
    let is_about_a_task = request.id.is_some() && !request.task_ids.is_empty();
    request.method.is_list()
        || request.method == Method::GetSkill
        || is_cacheable
        || is_checked_handshake
        || is_about_a_task
}
