//! Whose answers a response may carry, and giving each answer its client's id back.

use std::sync::Arc;

use compact_str::CompactString;
use http::HeaderValue;
use mcp_pep_auth::caller::Owner;

use super::open_calls::{OpenCall, OpenCalls};
use super::request_id::{RequestIds, find_upstream_id};
use crate::cause::Cause;

/// Whose answers a response may carry.
pub(crate) enum Answers {
    /// The request went upstream under the client's own id, or had none.
    Unchanged,
    /// The response to a POST carries the answer to that request.
    Own(Box<OpenCall>),
    /// A resumed stream carries the answer to the request that the stream began with.
    Resumed(Box<RequestIds>),
    /// A session's GET stream carries an answer only if the server sends it nowhere else.
    Standalone(Option<HeaderValue>),
}

/// The same as [`Answers`], for telling whose an answer is without routing it.
pub(crate) enum Expected {
    Any,
    Call(CompactString),
    Session(Option<HeaderValue>),
}

impl Expected {
    /// What caused the answer with this id, where `own` caused the response. Returns `None` if the
    /// answer belongs to another request.
    pub(crate) fn cause_of(
        &self,
        id: &[u8],
        own: &Cause,
        owner: &Owner,
        open_calls: &OpenCalls,
    ) -> Option<Cause> {
        match (self, find_upstream_id(id)) {
            (Self::Session(session), found) => {
                open_calls.cause_of(owner, session.as_ref(), found?.0)
            }
            (Self::Call(ours), Some((theirs, _))) if !theirs.is_of(ours) => None,
            _ => Some(own.clone()),
        }
    }
}

/// What becomes of one answer.
pub(crate) enum Routing {
    Pass,
    /// The answer passes under this id.
    Restore(CompactString),
    /// The answer belongs to another request.
    Drop,
}

impl Answers {
    /// The request that the response belongs to, if its id was replaced.
    pub(crate) fn request(&self) -> Option<&RequestIds> {
        match self {
            Self::Own(call) => Some(&call.ids),
            Self::Resumed(ids) => Some(ids),
            Self::Unchanged | Self::Standalone(_) => None,
        }
    }

    pub(crate) fn expected(&self) -> Expected {
        match self {
            Self::Unchanged => Expected::Any,
            Self::Own(call) => Expected::Call(call.ids.call_id.clone()),
            Self::Resumed(ids) => Expected::Call(ids.call_id.clone()),
            Self::Standalone(session) => Expected::Session(session.clone()),
        }
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        matches!(self, Self::Unchanged)
    }

    /// `id` is the JSON from the answer's id on.
    pub(crate) fn route(&self, id: &[u8], owner: &Owner, open_calls: &Arc<OpenCalls>) -> Routing {
        let found = find_upstream_id(id).map(|(found, _)| found);
        match (self, found) {
            // A server answers with a null id where it could not read the request.
            (Self::Unchanged, _) | (Self::Own(_), None) => Routing::Pass,
            (Self::Own(call), Some(found)) if found.is_of(&call.ids.call_id) => {
                call.mark_answered();
                Routing::Restore(call.ids.client_id.clone())
            }
            (Self::Resumed(ids), Some(found)) if found.is_of(&ids.call_id) => {
                open_calls.remove(owner, |call| call.ids.call_id == ids.call_id);
                Routing::Restore(ids.client_id.clone())
            }
            (Self::Standalone(session), Some(found)) => {
                let removed = open_calls.remove(owner, |call| {
                    found.is_of(&call.ids.call_id) && call.session == *session
                });
                match removed {
                    Some(ids) => Routing::Restore(ids.client_id),
                    None => Routing::Drop,
                }
            }
            _ => Routing::Drop,
        }
    }
}
