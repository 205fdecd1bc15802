//! The sentence that explains each refusal to the caller.

use std::borrow::Cow;
use std::time::Duration;

use super::{ConnectRequired, PendingApproval, Refusal};

impl Refusal {
    /// Returns one sentence that a model can act on. It holds no value from the call.
    pub(crate) fn message(&self) -> Cow<'_, str> {
        match self {
            Self::Origin => "Requests from this origin are not allowed; an operator can list it in `allowed_origins`.".into(),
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
            Self::QueryParameter(name) => query_parameter(name.as_deref()).into(),
            Self::TokenInQuery => {
                "Take the token out of the URL, and send it only in the Authorization header.".into()
            }
            Self::Json(error) => format!("The body cannot be read: {error}.").into(),
            Self::Malformed(fault) => fault.to_string().into(),
            Self::Mismatch(fault) => fault.to_string().into(),
            Self::Version { supported, .. } => {
                format!("Unsupported protocol version; use {}.", supported.join(" or ")).into()
            }
            Self::ServerVersion { chosen, .. } => format!(
                "The server chose the protocol version {chosen}; an operator must add it to `protocol_versions`."
            )
            .into(),
            Self::UnknownMethod => "This method is not available here.".into(),
            Self::UnknownSession => "Session not found; initialize a new one.".into(),
            Self::Ambiguous(servers) => format!(
                "Several servers of this endpoint could answer this ({}); an operator must assign it to one of them.",
                servers.join(", ")
            )
            .into(),
            Self::MemberSessionEnded => "The server has ended its session with the gateway.".into(),
            Self::UnknownTask => "Task not found.".into(),
            Self::Policy(denial) => denial.message(),
            Self::ResultDenied(withheld) => withheld.message.as_str().into(),
            Self::LabelNotStored => {
                "The call ran, but the gateway cannot reach its store, and so withholds the result.".into()
            }
            Self::Blocked => "An operator has blocked this agent or user; do not retry.".into(),
            Self::ApprovalPending(pending) => approval_pending(pending).into(),
            Self::ApprovalRejected { reason, .. } if reason.is_empty() => {
                "An approver rejected this call; do not retry it.".into()
            }
            Self::ApprovalRejected { reason, .. } => {
                format!("An approver rejected this call: {reason}").into()
            }
            Self::ConnectRequired(required) => connect_required(required).into(),
            Self::TokenRenewed => {
                "The server refused your user's token, which is now renewed, so repeat the call.".into()
            }
            Self::BudgetExhausted { budget, remaining, retry_after } => {
                budget_exhausted(budget, remaining, *retry_after).into()
            }
            Self::RateLimited { limit, retry_after } => format!(
                "The limit `{limit}` has been reached; retry in {:.1} seconds.",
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
            Self::UpstreamFailed { sent: true, cause } => format!(
                "The server gave no usable answer: {cause}; check whether the call took effect before you repeat it."
            )
            .into(),
            Self::UpstreamFailed { sent: false, cause } => {
                format!("The server cannot take the call, which was not sent: {cause}.").into()
            }
            Self::UpstreamAuthFailed => {
                "The server did not accept the gateway's credential; an operator must look into it.".into()
            }
            Self::NotMcp(answer) if answer.sent => {
                format!("{answer}; check whether the call took effect before you repeat it.").into()
            }
            Self::NotMcp(answer) => format!("{answer}; the call did not run.").into(),
            Self::AnswerTooLarge { limit } => {
                format!("The call ran, but its answer is larger than the limit of {limit} bytes.").into()
            }
            Self::AuthorizerUnavailable { rule, sent: false } => format!(
                "The policy's `{rule}` needs a decision from an authorizer, which gave no usable answer. The call was not sent; retry shortly."
            )
            .into(),
            Self::AuthorizerUnavailable { rule, sent: true } => format!(
                "The call ran, but its result is withheld: the policy's `{rule}` needs a decision from an authorizer, which gave no usable answer."
            )
            .into(),
            Self::GatewayUnavailable(outage) => {
                format!("The gateway {outage}, so the call was not sent; retry shortly.").into()
            }
        }
    }
}

fn query_parameter(name: Option<&str>) -> String {
    let parameter = match name {
        Some(name) => format!("The query parameter `{name}`"),
        None => "A query parameter".to_owned(),
    };
    format!(
        "{parameter} would not reach the server; take it out of the URL, or have an operator list it in `pass_query`, which needs a server with a `url`."
    )
}

fn approval_pending(pending: &PendingApproval) -> String {
    let PendingApproval {
        approvers,
        url,
        expires,
        ..
    } = pending;
    let seconds = PendingApproval::RETRY_AFTER.as_secs();
    let message = format!(
        "This call waits for approval by {approvers}, at {url} ; give your user that link. Repeat the very same call once it is approved, and no sooner than in {seconds} seconds. The request expires at {expires}."
    );
    match &pending.note {
        Some(note) => format!("{note} {message}"),
        None => message,
    }
}

fn connect_required(required: &ConnectRequired) -> String {
    let server = &required.server;
    match &required.url {
        Some(url) => format!(
            "Your user must first connect their own account at `{server}`, at {url} ; give them that link, and repeat the call once they have."
        ),
        None => format!(
            "The server `{server}` needs each user's own account, and users of this token's issuer cannot sign in to connect one."
        ),
    }
}

fn budget_exhausted(budget: &str, remaining: &str, retry_after: Option<Duration>) -> String {
    let outlook = match retry_after {
        Some(wait) => {
            let rounded_up = jiff::SignedDuration::from_secs(wait.as_secs() as i64 + 1);
            format!("enough will be available in {rounded_up:#}")
        }
        None => "the call is larger than the whole budget".to_owned(),
    };
    format!("The budget `{budget}` has {remaining} left, too little for this call; {outlook}.")
}
