//! The proof that a policy allowed a message, and that this is in the trail. A transport takes
//! nothing else. docs/architecture.md lists what these types do not prove.
//!
//! ```text
//! PolicyQuery::decide -> Allowed::record -> Recorded::clear -> Cleared
//! ```
//!
//! Each of these types has private fields, cannot be cloned, and is consumed by the next step. The
//! bytes that were judged travel inside them. The only other way to a [`Cleared`] is
//! [`OwnMessage`], which cannot express a call.

mod decide;
mod own;
mod stream;

use std::time::Duration;

use bytes::Bytes;
use compact_str::CompactString;
use http::HeaderMap;
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::Obligations;
use mcp_pep_wire::json::Splices;
use tokio::time::Instant;

use crate::deadline::Deadline;
use crate::recorder::CallRecorder;

pub(crate) use decide::PolicyQuery;
pub(crate) use own::{OwnMessage, OwnMethod};
pub(crate) use stream::StreamGrant;

/// A request that the policy allows.
pub(crate) struct Allowed {
    /// The bytes that were judged. A GET or a DELETE has none.
    body: Bytes,
    /// This is `None` where a valid token is all that the request needs.
    rule: Option<CompactString>,
    timeout: Option<Duration>,
    obligations: Obligations,
    /// True for a completion that the gateway must answer itself, with no suggestions.
    is_empty_completion: bool,
}

/// An allowed request whose decision is with the operating system.
pub(crate) struct Recorded {
    body: Bytes,
}

/// A request that may be sent.
pub(crate) struct Cleared(Outbound);

/// A request as the upstream will see it.
pub(crate) struct Outbound {
    pub(crate) head: Box<OutboundHead>,
    pub(crate) body: Bytes,
    /// This is `None` for a stream that stays open.
    pub(crate) deadline: Option<Instant>,
}

pub(crate) struct OutboundHead {
    pub(crate) method: http::Method,
    pub(crate) headers: HeaderMap,
    /// The caller's parameters that follow those of the server's URL, encoded.
    pub(crate) query: Option<Box<str>>,
    pub(crate) owner: Owner,
    pub(crate) stateless: bool,
    /// For an aggregate's request, the gateway keeps the session, and can open it again.
    pub(crate) is_from_aggregate: bool,
}

impl Allowed {
    pub(crate) fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// The shortest `timeout` among the rules that allow the call.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    pub(crate) fn obligations(&self) -> &Obligations {
        &self.obligations
    }

    pub(crate) fn is_empty_completion(&self) -> bool {
        self.is_empty_completion
    }

    /// Writes this decision to the trail, and waits until the operating system has it.
    pub(crate) async fn record(
        self,
        recorder: &mut CallRecorder,
        deadline: Deadline,
    ) -> Result<Recorded, TrailUnavailable> {
        let seq = recorder.record_allowed(self.rule.as_deref())?;
        recorder.trail().commit(seq, deadline.at()).await?;
        Ok(Recorded { body: self.body })
    }
}

impl Recorded {
    /// `splices` are the edits to ids, capabilities, `requestState` and trace context.
    pub(crate) fn clear(
        self,
        head: Box<OutboundHead>,
        splices: Splices,
        deadline: Option<Instant>,
    ) -> Cleared {
        let body = if splices.is_empty() {
            self.body
        } else {
            splices.apply(&self.body).into()
        };
        Cleared(Outbound {
            head,
            body,
            deadline,
        })
    }
}

impl Cleared {
    pub(crate) fn header(&self, name: &http::HeaderName) -> Option<http::HeaderValue> {
        self.0.head.headers.get(name).cloned()
    }

    pub(crate) fn into_outbound(self) -> Outbound {
        self.0
    }
}
