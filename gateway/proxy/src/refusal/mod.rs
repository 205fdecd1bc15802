//! Every way in which the gateway says no.

mod convert;
mod render;

use std::borrow::Cow;
use std::time::Duration;

use http::StatusCode;
use mcp_pep_auth::token::Rejection;
use mcp_pep_policy::Denial;
use mcp_pep_wire::mirror::Mismatch;
use mcp_pep_wire::{Malformed, json};

pub(crate) use convert::Outage;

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
    Json(json::Error),
    Malformed(Malformed),
    Mismatch(Mismatch),
    Version {
        requested: String,
        supported: Vec<&'static str>,
    },
    UnknownMethod,
    UnknownSession,
    UnknownTask,
    Policy(Denial),
    RateLimited {
        limit: String,
        retry_after: Duration,
    },
    Blocked,
    ApprovalPending {
        id: String,
        url: String,
        rule: String,
        note: Option<String>,
    },
    ApprovalRejected {
        id: String,
        rule: String,
        reason: String,
    },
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
    UpstreamAuthFailed,
    AnswerTooLarge {
        limit: usize,
    },
    GatewayUnavailable(Outage),
}

/// How a refusal appears on the wire, in the audit trail and in metrics.
pub(crate) struct WireFormat {
    pub(crate) reason: &'static str,
    code: i32,
    /// The status where there is no id to answer, or where JSON-RPC is not the point.
    status: StatusCode,
    /// Whether a request gets it as a 200, which every client hands to its caller.
    in_band: bool,
    action: &'static str,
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

    pub(crate) fn wire_format(&self) -> WireFormat {
        let http = |reason, status, code| WireFormat {
            reason,
            code,
            status,
            in_band: false,
            action: "stop",
        };
        let rpc = |reason, code, action, status| WireFormat {
            reason,
            code,
            status,
            in_band: true,
            action,
        };
        let bad = StatusCode::BAD_REQUEST;
        match self {
            Self::Origin => http("origin_denied", StatusCode::FORBIDDEN, -32600),
            Self::HttpMethod => http("malformed", StatusCode::METHOD_NOT_ALLOWED, -32600),
            Self::Unauthenticated(_) => http("unauthenticated", StatusCode::UNAUTHORIZED, -31401),
            Self::MediaType => http("malformed", StatusCode::UNSUPPORTED_MEDIA_TYPE, -32600),
            Self::TooLarge { .. } => http("too_large", StatusCode::PAYLOAD_TOO_LARGE, -32600),
            Self::SlowBody => WireFormat {
                action: "retry",
                ..http("too_slow", StatusCode::REQUEST_TIMEOUT, -32600)
            },
            Self::Json(_) => http("malformed", bad, -32700),
            Self::Malformed(Malformed::Param(..)) | Self::Mismatch(Mismatch::BodyLacksVersion) => {
                http("malformed", bad, -32602)
            }
            Self::Malformed(_) | Self::BadHeader(_) => http("malformed", bad, -32600),
            Self::Mismatch(_) => http("header_mismatch", bad, -32020),
            Self::Version { .. } => http("unsupported_version", bad, -32022),
            Self::UnknownMethod => rpc("unknown_method", -32601, "stop", bad),
            Self::UnknownSession => WireFormat {
                action: "initialize",
                ..http("unknown_session", StatusCode::NOT_FOUND, -31404)
            },
            Self::UnknownTask => rpc("unknown_task", -32602, "stop", bad),
            Self::Policy(Denial::InsufficientScope { .. }) => WireFormat {
                action: "step_up",
                ..http("insufficient_scope", StatusCode::FORBIDDEN, -31401)
            },
            Self::Policy(Denial::InvalidArgument { .. }) => {
                rpc("invalid_arguments", -32602, "fix_arguments", bad)
            }
            Self::Policy(Denial::DefinitionChanged) => {
                rpc("definition_changed", -31409, "stop", bad)
            }
            Self::Policy(_) => rpc("policy_denied", -31403, "stop", bad),
            Self::Blocked => rpc("policy_denied", -31403, "stop", StatusCode::FORBIDDEN),
            Self::ApprovalPending { .. } => rpc("approval_pending", -31202, "retry", bad),
            Self::ApprovalRejected { .. } => rpc("approval_rejected", -31403, "stop", bad),
            Self::BudgetExhausted { .. } => rpc("budget_exhausted", -31402, "stop", bad),
            Self::RateLimited { .. } => rpc(
                "rate_limited",
                -31429,
                "retry",
                StatusCode::SERVICE_UNAVAILABLE,
            ),
            Self::UpstreamTimeout { .. } => rpc(
                "upstream_timeout",
                -31504,
                "retry",
                StatusCode::GATEWAY_TIMEOUT,
            ),
            Self::UpstreamUnavailable { .. } => rpc(
                "upstream_unavailable",
                -31502,
                "retry",
                StatusCode::BAD_GATEWAY,
            ),
            Self::UpstreamAuthFailed => rpc(
                "upstream_auth_failed",
                -31502,
                "stop",
                StatusCode::BAD_GATEWAY,
            ),
            Self::AnswerTooLarge { .. } => {
                rpc("answer_too_large", -31502, "stop", StatusCode::BAD_GATEWAY)
            }
            Self::GatewayUnavailable(_) => rpc(
                "gateway_unavailable",
                -31503,
                "retry",
                StatusCode::SERVICE_UNAVAILABLE,
            ),
        }
    }

    /// The rule or limit that decided.
    pub(crate) fn rule(&self) -> Option<&str> {
        match self {
            Self::Policy(denial) => denial.rule(),
            Self::RateLimited { limit: rule, .. }
            | Self::BudgetExhausted { budget: rule, .. }
            | Self::ApprovalPending { rule, .. }
            | Self::ApprovalRejected { rule, .. } => Some(rule),
            Self::Blocked => Some("blocked"),
            _ => None,
        }
    }

    /// Whether the call may have reached the server, where that is in question.
    pub(crate) fn sent(&self) -> Option<bool> {
        match self {
            Self::UpstreamTimeout { sent } | Self::UpstreamUnavailable { sent } => Some(*sent),
            Self::AnswerTooLarge { .. } => Some(true),
            _ => None,
        }
    }

    /// One sentence that a model can act on. It holds no value from the call.
    pub(crate) fn message(&self) -> Cow<'_, str> {
        match self {
            Self::Origin => "Requests from this origin are not allowed.".into(),
            Self::HttpMethod => "Use POST, GET or DELETE.".into(),
            Self::Unauthenticated(rejection) => rejection.cause.code_and_message().1.into(),
            Self::MediaType => {
                "Send the body as uncompressed UTF-8, with `Content-Type: application/json`.".into()
            }
            Self::TooLarge { limit } => {
                format!("The request is larger than the limit of {limit} bytes.").into()
            }
            Self::SlowBody => "The request's body did not arrive in time.".into(),
            Self::BadHeader(message) => (*message).into(),
            Self::Json(error) => format!("The body cannot be read: {error}.").into(),
            Self::Malformed(fault) => fault.to_string().into(),
            Self::Mismatch(fault) => fault.to_string().into(),
            Self::Version { supported, .. } => {
                format!("Unsupported protocol version; use {}.", supported.join(" or ")).into()
            }
            Self::UnknownMethod => "This method is not available here.".into(),
            Self::UnknownSession => "Session not found; initialize a new one.".into(),
            Self::UnknownTask => "Task not found.".into(),
            Self::Policy(denial) => denial.message(),
            Self::Blocked => "An operator has blocked this agent or user; do not retry.".into(),
            Self::ApprovalPending { url, note, .. } => {
                let note = note.iter().map(|note| format!("{note} ")).collect::<String>();
                format!("{note}This call waits for a person to approve it at {url} ; repeat the very same call later.").into()
            }
            Self::ApprovalRejected { reason, .. } if reason.is_empty() => {
                "An approver rejected this call; do not retry it.".into()
            }
            Self::ApprovalRejected { reason, .. } => {
                format!("An approver rejected this call: {reason}").into()
            }
            Self::BudgetExhausted { budget, remaining, retry_after } => {
                let outlook = match retry_after {
                    Some(wait) => format!(
                        "there will be room in {:#}",
                        jiff::SignedDuration::from_secs(wait.as_secs() as i64 + 1)
                    ),
                    None => "it is larger than the whole budget".to_owned(),
                };
                format!("The budget `{budget}` has {remaining} left, too little for this call; {outlook}.")
                    .into()
            }
            Self::RateLimited { limit, retry_after } => format!(
                "The limit `{limit}` is reached; retry in {:.1} seconds.",
                retry_after.as_secs_f64() + 0.05
            )
            .into(),
            Self::UpstreamTimeout { sent: true } => {
                "The server did not answer in time; check whether the call took effect before you repeat it."
                    .into()
            }
            Self::UpstreamTimeout { sent: false } => {
                "Time ran out before the call was sent; it is safe to retry.".into()
            }
            Self::UpstreamUnavailable { sent: true } => {
                "The server gave no usable answer; check whether the call took effect before you repeat it."
                    .into()
            }
            Self::UpstreamUnavailable { sent: false } => {
                "The server cannot be reached and the call was not sent; it is safe to retry.".into()
            }
            Self::UpstreamAuthFailed => {
                "The server did not accept the gateway's credential; an operator must look into it.".into()
            }
            Self::AnswerTooLarge { limit } => {
                format!("The call ran, but its answer is larger than the limit of {limit} bytes.").into()
            }
            Self::GatewayUnavailable(outage) => {
                format!("The gateway {outage}, so the call was not sent; retry shortly.").into()
            }
        }
    }
}
