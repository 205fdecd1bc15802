//! Whom a process serves.

use mcp_pep_auth::caller::Owner;

use crate::clearance::OutboundHead;
use crate::settings::StdioUpstream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProcessScope {
    /// One client's own session. Only its client can open that again, so it never makes room.
    Session,
    /// All of one caller's clients, in the stateless revision or through an endpoint.
    Caller,
    /// All callers. A message goes only to the call that it names, and no caller can stall the rest.
    Shared,
}

impl ProcessScope {
    pub(super) fn of(head: &OutboundHead, config: &StdioUpstream) -> Self {
        if config.is_shared && head.owner != Owner::GATEWAY {
            Self::Shared
        } else if head.stateless || head.is_from_aggregate {
            Self::Caller
        } else {
            Self::Session
        }
    }
}
