//! How a call ended, in words.

use std::time::Duration;

use mcp_pep_audit::record::{Outcome, OutcomeKind};
use mcp_pep_policy::RefusalReason;

use super::badge::Badge;
use crate::browser::quantity::duration;
use crate::operator::RowEnding;

/// `verdict` is the word for why the call was let through.
pub(super) fn outcome_badge(verdict: &str, outcome: &Outcome) -> Badge {
    if outcome.reason.as_deref() == Some(RefusalReason::ResultDenied.name()) {
        return Badge::new("Result withheld", "bad");
    }
    let (words, class) = match outcome.outcome {
        Some(OutcomeKind::Result) if outcome.is_unfinished() => ("not finished", "quiet"),
        Some(OutcomeKind::Result) => ("succeeded", "good"),
        Some(OutcomeKind::Accepted) => ("no answer", "quiet"),
        Some(OutcomeKind::ToolError) => ("tool error", "bad"),
        Some(OutcomeKind::Error | OutcomeKind::HttpError) => ("server error", "bad"),
        Some(OutcomeKind::Timeout) => ("timed out", "bad"),
        Some(OutcomeKind::Failed) if outcome.sent == Some(false) => ("not sent", "bad"),
        Some(OutcomeKind::Failed) => ("failed", "bad"),
        Some(OutcomeKind::HangUp) => ("caller left", "quiet"),
        Some(OutcomeKind::Closed) => ("closed", "quiet"),
        None => ("ended", "quiet"),
    };
    Badge::new(format!("{verdict}, {words}"), class)
}

/// Returns whole sentences on how an allowed call ended.
pub(super) fn describe_ending(ending: &RowEnding) -> Option<String> {
    match ending {
        RowEnding::Refused => None,
        RowEnding::Outcome(outcome) => Some(describe_outcome(outcome)),
        RowEnding::NotRecorded => Some(
            "The trail has no outcome. The call is still running, or its gateway was killed.".into(),
        ),
        RowEnding::Unknown => Some(
            "The outcome is too far from the decision for this page. `mcp-pep audit show` finds it."
                .into(),
        ),
    }
}

pub(super) fn describe_outcome(outcome: &Outcome) -> String {
    let what = match outcome.outcome {
        Some(OutcomeKind::Result) if outcome.is_unfinished() => {
            "The server started a task, or asked for more input"
        }
        Some(OutcomeKind::Result) => "The server answered",
        Some(OutcomeKind::Accepted) => "The server accepted the message with no answer",
        Some(OutcomeKind::ToolError) => "The tool reported an error",
        Some(OutcomeKind::Error | OutcomeKind::HttpError) => "The server answered with an error",
        Some(OutcomeKind::Timeout) => "The deadline passed",
        Some(OutcomeKind::Failed) => "The gateway ended the call",
        Some(OutcomeKind::HangUp) => "The caller left",
        Some(OutcomeKind::Closed) => "The stream was closed",
        None => "The call ended",
    };
    let mut causes = Vec::new();
    causes.extend(outcome.reason.as_ref().map(ToString::to_string));
    causes.extend(outcome.code.map(|code| format!("code {code}")));
    causes.extend(outcome.status.map(|status| format!("HTTP {status}")));

    let elapsed = duration(Duration::from_micros(outcome.duration_us));
    let mut text = format!("{what} after {elapsed}");
    if !causes.is_empty() {
        text.push_str(&format!(" ({})", causes.join(", ")));
    }
    text.push_str(match outcome.sent {
        Some(true) => ". The server may have run it.",
        Some(false) => ". The server never saw it.",
        None => ".",
    });
    text
}
