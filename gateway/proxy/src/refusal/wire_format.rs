//! The table of each refusal's reason, JSON-RPC code, HTTP status and advised action.

use http::StatusCode;
use mcp_pep_policy::{Denial, RefusalReason as Reason};
use mcp_pep_wire::Malformed;
use mcp_pep_wire::mirror::Mismatch;

use super::{LinkDelivery, Refusal};

/// How a refusal appears on the wire, in the audit trail and in metrics.
pub(crate) struct WireFormat {
    pub(crate) reason: &'static str,
    pub(super) code: i32,
    /// The HTTP status, unless the refusal is sent in band.
    pub(super) status: StatusCode,
    /// This is true if a request with an id gets a 200, which every client hands to its caller.
    pub(super) in_band: bool,
    /// What the caller should do next.
    pub(super) action: &'static str,
}

impl Refusal {
    /// Unless a row says otherwise, its status is 400 and its action is `stop`.
    pub(crate) fn wire_format(&self) -> WireFormat {
        match self {
            Self::Origin => http(Reason::OriginDenied, -32600).with_status(StatusCode::FORBIDDEN),
            Self::HttpMethod => {
                http(Reason::Malformed, -32600).with_status(StatusCode::METHOD_NOT_ALLOWED)
            }
            Self::Unauthenticated(_) => {
                http(Reason::Unauthenticated, -31401).with_status(StatusCode::UNAUTHORIZED)
            }
            Self::MediaType => {
                http(Reason::Malformed, -32600).with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE)
            }
            Self::TooLarge { .. } => {
                http(Reason::TooLarge, -32600).with_status(StatusCode::PAYLOAD_TOO_LARGE)
            }
            Self::SlowBody => http(Reason::TooSlow, -32600)
                .with_status(StatusCode::REQUEST_TIMEOUT)
                .with_action("retry"),
            Self::Json(_) => http(Reason::Malformed, -32700),
            Self::Malformed(Malformed::Param(..)) | Self::Mismatch(Mismatch::BodyLacksVersion) => {
                http(Reason::Malformed, -32602)
            }
            Self::Malformed(_) | Self::BadHeader(_) => http(Reason::Malformed, -32600),
            Self::QueryParameter(_) | Self::TokenInQuery => http(Reason::Malformed, -32600),
            Self::Mismatch(_) => http(Reason::HeaderMismatch, -32020),
            Self::Version { .. } | Self::ServerVersion { .. } => {
                http(Reason::UnsupportedVersion, -32022)
            }
            Self::UnknownMethod => in_band(Reason::UnknownMethod, -32601),
            Self::UnknownSession => http(Reason::UnknownSession, -31404)
                .with_status(StatusCode::NOT_FOUND)
                .with_action("initialize"),
            Self::UnknownTask => in_band(Reason::UnknownTask, -32602),
            Self::Policy(Denial::InsufficientScope { .. }) => {
                http(Reason::InsufficientScope, -31401)
                    .with_status(StatusCode::FORBIDDEN)
                    .with_action("step_up")
            }
            Self::Policy(Denial::InvalidArgument { .. } | Denial::ArgumentsNotAllowed { .. }) => {
                in_band(Reason::InvalidArguments, -32602).with_action("fix_arguments")
            }
            Self::Policy(Denial::DefinitionChanged) => in_band(Reason::DefinitionChanged, -31409),
            Self::Policy(_) => in_band(Reason::PolicyDenied, -31403),
            Self::Ambiguous(_) => in_band(Reason::PolicyDenied, -31403),
            Self::ResultDenied(_) => in_band(Reason::ResultDenied, -31403),
            Self::Blocked => {
                in_band(Reason::PolicyDenied, -31403).with_status(StatusCode::FORBIDDEN)
            }
            Self::ApprovalPending { .. } => {
                in_band(Reason::ApprovalPending, -31202).with_action("retry")
            }
            Self::ApprovalRejected { .. } => in_band(Reason::ApprovalRejected, -31403),
            Self::ConnectRequired(required) => {
                let code = match required.delivery {
                    LinkDelivery::Elicitation(_) => -32042,
                    _ => -31428,
                };
                let action = if required.url.is_some() {
                    "retry"
                } else {
                    "stop"
                };
                in_band(Reason::ConnectRequired, code)
                    .with_status(StatusCode::PRECONDITION_REQUIRED)
                    .with_action(action)
            }
            Self::BudgetExhausted { .. } => in_band(Reason::BudgetExhausted, -31402),
            Self::RateLimited { .. } => in_band(Reason::RateLimited, -31429)
                .with_status(StatusCode::SERVICE_UNAVAILABLE)
                .with_action("retry"),
            Self::UpstreamTimeout { .. } => in_band(Reason::UpstreamTimeout, -31504)
                .with_status(StatusCode::GATEWAY_TIMEOUT)
                .with_action("retry"),
            Self::UpstreamUnavailable { .. }
            | Self::UpstreamFailed { .. }
            | Self::TokenRenewed
            | Self::MemberSessionEnded => in_band(Reason::UpstreamUnavailable, -31502)
                .with_status(StatusCode::BAD_GATEWAY)
                .with_action("retry"),
            Self::UpstreamAuthFailed => {
                in_band(Reason::UpstreamAuthFailed, -31502).with_status(StatusCode::BAD_GATEWAY)
            }
            Self::NotMcp(_) => in_band(Reason::UpstreamUnavailable, -31502)
                .with_status(StatusCode::BAD_GATEWAY)
                .with_action("retry"),
            Self::AnswerTooLarge { .. } => {
                in_band(Reason::AnswerTooLarge, -31502).with_status(StatusCode::BAD_GATEWAY)
            }
            Self::AuthorizerUnavailable { .. } => in_band(Reason::AuthorizerUnavailable, -31503)
                .with_status(StatusCode::SERVICE_UNAVAILABLE)
                .with_action("retry"),
            Self::GatewayUnavailable(_) | Self::LabelNotStored => {
                in_band(Reason::GatewayUnavailable, -31503)
                    .with_status(StatusCode::SERVICE_UNAVAILABLE)
                    .with_action("retry")
            }
        }
    }
}

/// Returns the format of a refusal that is always an HTTP error.
fn http(reason: Reason, code: i32) -> WireFormat {
    WireFormat {
        reason: reason.name(),
        code,
        status: StatusCode::BAD_REQUEST,
        in_band: false,
        action: "stop",
    }
}

/// Returns the format of a refusal that is a JSON-RPC error in a 200, where there is an id to answer.
fn in_band(reason: Reason, code: i32) -> WireFormat {
    WireFormat {
        in_band: true,
        ..http(reason, code)
    }
}

impl WireFormat {
    fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    fn with_action(self, action: &'static str) -> Self {
        Self { action, ..self }
    }
}
