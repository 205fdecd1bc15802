//! The status of a request for approval, in words.

use mcp_pep_audit::record::OutcomeKind;
use mcp_pep_state::approval::{Ending, State};

use super::badge::Badge;
use super::outcome::{describe_outcome, outcome_badge};
use crate::operator::ApprovalView;

pub(super) struct ApprovalStatus {
    pub(super) badge: Badge,
    pub(super) heading: &'static str,
    /// What has happened, or will. It is empty while the request simply waits.
    pub(super) explanation: String,
}

impl ApprovalStatus {
    pub(super) fn of(request: &ApprovalView) -> Self {
        match request.state {
            State::Pending => Self::of_pending(request),
            State::Approved => Self::of_approved(request),
            State::Used => Self::of_sent(request.ending.as_ref()),
            State::Rejected if request.is_past => {
                Self::new("Rejected", "bad", "This call was rejected").because("It did not run.")
            }
            State::Rejected => Self::new("Rejected", "bad", "This call was rejected")
                .because("It will not run. Its agent is told so when it repeats the call."),
            State::Withdrawn => Self::new("Withdrawn", "quiet", "The decision was withdrawn")
                .because(
                    "The call did not run. If its agent repeats it, that makes a new request.",
                ),
        }
    }

    fn of_pending(request: &ApprovalView) -> Self {
        let heading = "A call is waiting";
        if !request.call.warnings.is_empty() {
            Self::new("Would be refused", "bad", heading)
        } else if request.has_enough_approvals {
            Self::new("Approved", "good", "This call has enough approvals")
                .because("It needs no further vote, and can run when its agent repeats it.")
        } else if request.own_vote.is_some() {
            Self::new("You approved", "good", heading)
        } else if request.is_repeat {
            Self::new("May be a duplicate", "held", heading)
        } else if request.needs_you {
            Self::new("Needs you", "held", heading)
        } else {
            Self::new("Waiting", "quiet", heading)
        }
    }

    fn of_approved(request: &ApprovalView) -> Self {
        if request.is_past {
            return Self::new(
                "Never sent",
                "quiet",
                "This call was approved, but never sent",
            )
            .because("The approval lapsed before it was used.");
        }
        if !request.has_enough_approvals {
            return Self::new("No longer valid", "bad", "This approval no longer counts").because(
                "A voter is blocked, or the policy has changed. If its agent repeats the call, it is decided anew.",
            );
        }
        let approved = Self::new("Approved", "good", "This call was approved");
        match &request.ending {
            Some(ending) => approved.because(format!(
                "{} The approval is still good for one call.",
                describe_outcome(&ending.outcome())
            )),
            None => approved.because(
                "It runs once when its agent repeats it, if the policy and the budgets allow it then.",
            ),
        }
    }

    fn of_sent(ending: Option<&Ending>) -> Self {
        let Some(ending) = ending else {
            return Self::new(
                "Approved and sent",
                "held",
                "This call was approved and sent",
            )
            .because("No answer has been recorded yet.");
        };
        let outcome = ending.outcome();
        let has_succeeded = matches!(outcome.outcome, Some(OutcomeKind::Result));
        let has_failed = matches!(
            outcome.outcome,
            Some(OutcomeKind::ToolError | OutcomeKind::Error)
        ) || outcome.sent == Some(false);
        let heading = if outcome.is_unfinished() {
            "This call was approved, and the server has begun it"
        } else if has_succeeded {
            "This call was approved, and succeeded"
        } else if has_failed {
            "This call was approved, but failed"
        } else {
            "This call was approved, but its agent got no result"
        };
        Self {
            badge: outcome_badge("Approved", &outcome),
            heading,
            explanation: describe_outcome(&outcome),
        }
    }

    fn new(badge: &'static str, class: &'static str, heading: &'static str) -> Self {
        Self {
            badge: Badge::new(badge, class),
            heading,
            explanation: String::new(),
        }
    }

    fn because(self, explanation: impl Into<String>) -> Self {
        Self {
            explanation: explanation.into(),
            ..self
        }
    }
}
