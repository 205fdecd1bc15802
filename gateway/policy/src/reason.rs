//! The reasons for which the gateway refuses a request.

/// Why a request was refused. Callers, the audit trail, metrics and policy tests all use its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalReason {
    /// The request's `Origin` is not allowed.
    OriginDenied,
    /// The request is not valid HTTP, JSON or JSON-RPC for this endpoint.
    Malformed,
    /// The request has no valid token.
    Unauthenticated,
    /// The request is larger than the limit.
    TooLarge,
    /// The request's body did not arrive in time.
    TooSlow,
    /// A header disagrees with the body.
    HeaderMismatch,
    /// The protocol version is not served.
    UnsupportedVersion,
    /// The method is not available.
    UnknownMethod,
    /// The caller has no such session.
    UnknownSession,
    /// The caller has no such task.
    UnknownTask,
    /// The token lacks a scope that a rule needs.
    InsufficientScope,
    /// An argument is not of the form that a rule or a schema needs.
    InvalidArguments,
    /// The target is not as it was pinned.
    DefinitionChanged,
    /// No rule allows the call, a rule forbids it, or the caller is blocked.
    PolicyDenied,
    /// The call ran, and the policy withholds its result.
    ResultDenied,
    /// The call waits for a person to approve it.
    ApprovalPending,
    /// An approver rejected the call.
    ApprovalRejected,
    /// The user has yet to connect their own account at the server.
    ConnectRequired,
    /// A budget has too little left for the call.
    BudgetExhausted,
    /// A limit on rate or concurrency is reached.
    RateLimited,
    /// The call's deadline passed.
    UpstreamTimeout,
    /// The server cannot be reached, or gave no usable answer.
    UpstreamUnavailable,
    /// The server did not accept the gateway's credential.
    UpstreamAuthFailed,
    /// The server's answer is larger than the limit.
    AnswerTooLarge,
    /// An outside decision point gave no usable answer in time.
    AuthorizerUnavailable,
    /// Something that the gateway itself depends on is out of service.
    GatewayUnavailable,
}

impl RefusalReason {
    pub const fn name(self) -> &'static str {
        match self {
            Self::OriginDenied => "origin_denied",
            Self::Malformed => "malformed",
            Self::Unauthenticated => "unauthenticated",
            Self::TooLarge => "too_large",
            Self::TooSlow => "too_slow",
            Self::HeaderMismatch => "header_mismatch",
            Self::UnsupportedVersion => "unsupported_version",
            Self::UnknownMethod => "unknown_method",
            Self::UnknownSession => "unknown_session",
            Self::UnknownTask => "unknown_task",
            Self::InsufficientScope => "insufficient_scope",
            Self::InvalidArguments => "invalid_arguments",
            Self::DefinitionChanged => "definition_changed",
            Self::PolicyDenied => "policy_denied",
            Self::ResultDenied => "result_denied",
            Self::ApprovalPending => "approval_pending",
            Self::ApprovalRejected => "approval_rejected",
            Self::ConnectRequired => "connect_required",
            Self::BudgetExhausted => "budget_exhausted",
            Self::RateLimited => "rate_limited",
            Self::UpstreamTimeout => "upstream_timeout",
            Self::UpstreamUnavailable => "upstream_unavailable",
            Self::UpstreamAuthFailed => "upstream_auth_failed",
            Self::AnswerTooLarge => "answer_too_large",
            Self::AuthorizerUnavailable => "authorizer_unavailable",
            Self::GatewayUnavailable => "gateway_unavailable",
        }
    }
}
