//! Every way in which the gateway says no.

mod convert;
mod message;
mod render;
mod session_hint;
mod wire_format;

use std::time::Duration;

use mcp_pep_auth::token::Rejection;
use mcp_pep_policy::{Denial, Withheld};
use mcp_pep_wire::mirror::Mismatch;
use mcp_pep_wire::{Malformed, json};

use crate::not_mcp::NotMcp;

pub(crate) use convert::Outage;
pub(crate) use session_hint::{may_ask_for_session, with_session_hint};

/// Why the gateway answers a request with an error of its own.
#[derive(Debug)]
pub(crate) enum Refusal {
    Origin,
    HttpMethod,
    Unauthenticated(Box<Rejection>),
    MediaType,
    TooLarge {
        limit: usize,
    },
    SlowBody,
    BadHeader(&'static str),
    /// `pass_query` does not name a parameter. The name is here if it is safe to repeat.
    QueryParameter(Option<String>),
    TokenInQuery,
    Json(json::Error),
    Malformed(Malformed),
    Mismatch(Mismatch),
    Version {
        requested: String,
        supported: Vec<&'static str>,
    },
    /// The server answered `initialize` with a revision that `protocol_versions` lacks.
    ServerVersion {
        chosen: String,
        supported: Vec<&'static str>,
    },
    UnknownMethod,
    UnknownSession,
    UnknownTask,
    /// Several of an endpoint's members have the name or allow the URI.
    Ambiguous(Vec<String>),
    /// A member has forgotten the session that the gateway keeps with it, and has run nothing.
    MemberSessionEnded,
    Policy(Denial),
    ResultDenied(Box<Withheld>),
    /// The call ran, but a label that its result gives cannot be stored.
    LabelNotStored,
    RateLimited {
        limit: String,
        retry_after: Duration,
    },
    Blocked,
    ApprovalPending(Box<PendingApproval>),
    ApprovalRejected {
        id: String,
        rule: String,
        reason: String,
    },
    ConnectRequired(Box<ConnectRequired>),
    /// The server refused the user's token, and the gateway now has another.
    TokenRenewed,
    /// With no `retry_after`, the call is larger than the whole budget.
    BudgetExhausted {
        budget: String,
        remaining: String,
        retry_after: Option<Duration>,
    },
    UpstreamTimeout {
        sent: bool,
    },
    UpstreamUnavailable {
        sent: bool,
    },
    /// The server is unavailable, for a cause that the caller may be told.
    UpstreamFailed {
        sent: bool,
        cause: String,
    },
    UpstreamAuthFailed,
    NotMcp(NotMcp),
    AnswerTooLarge {
        limit: usize,
    },
    /// `sent` is true where the authorizer was asked about the call's result.
    AuthorizerUnavailable {
        rule: String,
        sent: bool,
    },
    GatewayUnavailable(Outage),
}

/// What the caller is told of a call that waits for approval.
#[derive(Debug)]
pub(crate) struct PendingApproval {
    pub(crate) id: String,
    pub(crate) url: String,
    pub(crate) rule: String,
    /// The rule's own `message`.
    pub(crate) note: Option<String>,
    pub(crate) approvers: String,
    /// When the request expires, in RFC 3339.
    pub(crate) expires: String,
    /// The members of an `input_required` result, which the client gets in place of the error.
    pub(crate) input_required: Option<String>,
}

/// What the caller is told of a server that their user has yet to connect.
#[derive(Debug)]
pub(crate) struct ConnectRequired {
    pub(crate) server: String,
    /// A caller whose user cannot sign in to the console gets no link.
    pub(crate) url: Option<String>,
    pub(crate) delivery: LinkDelivery,
}

/// How a link reaches the user, besides in the refusal's message.
#[derive(Debug)]
pub(crate) enum LinkDelivery {
    MessageOnly,
    /// The members of an `input_required` result, which the client gets in place of the error.
    InputRequired(String),
    /// The params of a URL elicitation, for the error that 2025-11-25 has for this.
    Elicitation(String),
}

impl PendingApproval {
    const RETRY_AFTER: Duration = Duration::from_secs(5);
}

impl Refusal {
    /// The call's own deadline passed before it was sent. What it was waiting for is not to blame.
    pub(crate) const OUT_OF_TIME: Self = Self::UpstreamTimeout { sent: false };

    pub(crate) fn too_many_in_flight(limit: &str) -> Self {
        Self::RateLimited {
            limit: limit.to_owned(),
            retry_after: Duration::from_secs(1),
        }
    }

    /// The refusal of a call that was never sent, since the handshake before it met this one.
    pub(crate) fn before_sending(mut self) -> Self {
        match &mut self {
            Self::UpstreamTimeout { sent }
            | Self::UpstreamUnavailable { sent }
            | Self::UpstreamFailed { sent, .. }
            | Self::NotMcp(NotMcp { sent, .. }) => *sent = false,
            _ => {}
        }
        self
    }

    /// Whether the server cannot serve for now, though the policy may allow the call.
    pub(crate) fn is_outage(&self) -> bool {
        self.sent().is_some() || matches!(self, Self::UpstreamAuthFailed)
    }

    /// The members of the `input_required` result that takes the place of the error, if one does.
    fn input_required(&self) -> Option<&str> {
        match self {
            Self::ApprovalPending(pending) => pending.input_required.as_deref(),
            Self::ConnectRequired(required) => match &required.delivery {
                LinkDelivery::InputRequired(members) => Some(members),
                _ => None,
            },
            _ => None,
        }
    }

    /// The rule or limit that decided.
    pub(crate) fn rule(&self) -> Option<&str> {
        match self {
            Self::Policy(denial) => denial.rule(),
            Self::RateLimited { limit: rule, .. }
            | Self::BudgetExhausted { budget: rule, .. }
            | Self::AuthorizerUnavailable { rule, .. }
            | Self::ApprovalRejected { rule, .. } => Some(rule),
            Self::ApprovalPending(pending) => Some(&pending.rule),
            Self::ResultDenied(withheld) => withheld.entry.as_deref(),
            Self::Blocked => Some("blocked"),
            _ => None,
        }
    }

    /// Whether the call may have reached the server, where that is in question.
    pub(crate) fn sent(&self) -> Option<bool> {
        match self {
            Self::UpstreamTimeout { sent }
            | Self::UpstreamUnavailable { sent }
            | Self::AuthorizerUnavailable { sent, .. }
            | Self::UpstreamFailed { sent, .. } => Some(*sent),
            Self::AnswerTooLarge { .. } | Self::ResultDenied(_) | Self::LabelNotStored => {
                Some(true)
            }
            Self::MemberSessionEnded | Self::ConnectRequired(_) | Self::TokenRenewed => Some(false),
            Self::NotMcp(answer) => Some(answer.sent),
            _ => None,
        }
    }
}
