//! The outcome of a decision, by name.

use crate::{Answer, Denial, ExternalCheck, Grant, RefusalReason};

/// A decision in a word or two, as tests expect it and the shadow policy records it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub decision: &'static str,
    pub rule: Option<String>,
}

impl Verdict {
    /// The decision on a made-up call whose authorizer's answer is not stated.
    pub const UNANSWERED: &str = "external_authz";
    pub const DECISIONS: [&str; 8] = [
        "allow",
        "require_approval",
        Self::UNANSWERED,
        RefusalReason::AuthorizerUnavailable.name(),
        RefusalReason::PolicyDenied.name(),
        RefusalReason::InsufficientScope.name(),
        RefusalReason::InvalidArguments.name(),
        RefusalReason::DefinitionChanged.name(),
    ];

    pub(crate) fn is_refusal(&self) -> bool {
        !matches!(
            self.decision,
            "allow" | "require_approval" | Self::UNANSWERED
        )
    }

    /// The verdict on a call that gets this answer from an authorizer, unless the call may go on.
    pub fn of_answer(check: &ExternalCheck, answer: Answer) -> Option<Self> {
        let reason = match answer {
            Answer::Allow => return None,
            Answer::Deny => RefusalReason::PolicyDenied,
            Answer::Unavailable => RefusalReason::AuthorizerUnavailable,
        };
        Some(Self {
            decision: reason.name(),
            rule: Some(check.rule.clone()),
        })
    }

    /// The verdict once every authorizer has permitted the call.
    pub fn of(decision: &Result<Grant<'_>, Denial>) -> Self {
        let (decision, rule) = match decision {
            Ok(grant) => match grant.obligations.approvals.first() {
                Some(approval) => ("require_approval", Some(approval.rule.as_str())),
                None => ("allow", Some(grant.rule)),
            },
            Err(denial) => (denial.reason(), denial.rule()),
        };
        Self {
            decision,
            rule: rule.map(str::to_owned),
        }
    }
}
