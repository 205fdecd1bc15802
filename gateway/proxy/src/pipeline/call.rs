//! A request that has been authenticated and parsed.

use std::sync::Arc;

use http::request::Parts;
use jiff::Timestamp;
use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::{Context, History};
use mcp_pep_state::approval::ClientModes;
use mcp_pep_wire::Method;
use mcp_pep_wire::Subject;

use super::elicitation::CallStream;
use crate::backend::{Backend, BackendCaller};
use crate::clearance::{Allowed, StreamGrant};
use crate::deadline::Deadline;
use crate::message::ParsedMessage;
use crate::runtime::RequestContext;

/// The steps from the decision on read this, and none changes it.
pub(super) struct Call<'a> {
    pub(super) context: &'a RequestContext,
    pub(super) caller: &'a BackendCaller,
    pub(super) http_method: http::Method,
    /// A GET or a DELETE has no message.
    pub(super) message: Option<&'a ParsedMessage<'a>>,
    pub(super) stateless: bool,
    /// The time at which the whole request had come.
    pub(super) now: Timestamp,
    pub(super) deadline: Deadline,
    /// A call has this only under a policy that lets users approve their own calls.
    pub(super) stream: Option<Arc<CallStream>>,
    /// An aggregate says what its client offers, since a member's handshake may be another caller's.
    pub(super) client_modes: Option<ClientModes>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        context: &'a RequestContext,
        caller: &'a BackendCaller,
        head: &Parts,
        message: Option<&'a ParsedMessage<'a>>,
        stateless: bool,
        deadline: Deadline,
    ) -> Self {
        Self {
            context,
            caller,
            http_method: head.method.clone(),
            message,
            stateless,
            now: Timestamp::now(),
            deadline,
            stream: head.extensions.get().cloned(),
            client_modes: head.extensions.get().copied(),
        }
    }

    pub(super) fn method(&self) -> Option<Method> {
        self.message.map(|message| message.method)
    }

    /// A subscription or a GET stream has no deadline, and lasts as long as the right to it.
    pub(super) fn is_open_ended(&self) -> bool {
        self.http_method == http::Method::GET
            || self
                .message
                .is_some_and(|message| matches!(message.subject, Subject::Resources(_)))
    }

    /// Returns what must stay granted while the response streams, if anything must.
    pub(super) fn stream_grant(&self, allowed: &Allowed) -> Option<StreamGrant> {
        if self.http_method == http::Method::DELETE {
            return None;
        }
        StreamGrant::of(
            self.message.map(|message| &**message),
            allowed.obligations(),
        )
    }

    pub(super) fn owner(&self) -> &'a Owner {
        self.caller.owner()
    }

    pub(super) fn backend(&self) -> &'a Backend {
        self.context.backend()
    }

    /// The context before the caller's history is read, in which a rule that needs it refuses.
    pub(super) fn policy_context(&self, now: Timestamp) -> Context<'a> {
        Context {
            history: History::not_read(),
            ..self.context.policy_context(&self.caller.identity, now)
        }
    }
}
