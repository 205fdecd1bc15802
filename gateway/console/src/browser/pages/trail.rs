//! What the pages that read the audit trail share: their paging, and the words for how a call ended.

use std::time::Duration;

use askama::Template;
use mcp_pep_audit::record::{Outcome, OutcomeKind};
use mcp_pep_policy::RefusalReason;

use crate::browser::layout::Site;
use crate::browser::quantity::{count, day, duration, time_of_day};
use crate::operator::{Coverage, DecisionRow, Ending, Search};

/// The links to the newest and to older entries, and how far this page goes back.
#[derive(Template)]
#[template(path = "trail_pager.html")]
pub(super) struct Pager<'a> {
    /// The page's URL, without its query.
    url: String,
    search: &'a Search,
    coverage: &'a Coverage,
}

/// A few words on how something ended, and their CSS class.
pub(super) struct Badge {
    pub(super) text: String,
    pub(super) class: &'static str,
}

impl<'a> Pager<'a> {
    pub(super) fn new(site: &Site, path: &str, search: &'a Search, coverage: &'a Coverage) -> Self {
        Self {
            url: format!("{}{path}", site.base),
            search,
            coverage,
        }
    }
}

impl Badge {
    pub(super) fn new(text: impl Into<String>, class: &'static str) -> Self {
        Self {
            text: text.into(),
            class,
        }
    }
}

/// Splits rows, which are in the order of their times, into days.
pub(super) fn by_day<Row>(rows: &[Row], time: fn(&Row) -> &str) -> Vec<(&str, &[Row])> {
    let days = rows.chunk_by(|left, right| day(time(left)) == day(time(right)));
    days.filter_map(|rows| Some((day(time(rows.first()?)), rows)))
        .collect()
}

impl DecisionRow {
    /// Returns the tool, prompt or resource that was called, or else the method.
    pub(super) fn target(&self) -> &str {
        let decision = &self.decision;
        let tool = decision.tool.as_deref();
        let prompt = decision.prompt.as_deref();
        let resource = decision.resource.as_deref();
        match tool.or(prompt).or(resource).unwrap_or(&decision.method) {
            "" | "unknown" if self.count() > 1 => "Requests",
            "" | "unknown" => "A request",
            target => target,
        }
    }

    /// Returns the agent, or else the client.
    pub(super) fn program(&self) -> Option<&str> {
        let caller = self.caller()?;
        caller.agent.as_deref().or(caller.client.as_deref())
    }

    /// Returns how often the call was made, unless it was once. If the page's time was up, the
    /// trail may have more.
    pub(super) fn repeats(&self, coverage: &Coverage) -> Option<String> {
        let qualifier = if coverage.is_out_of_time {
            "at least "
        } else {
            ""
        };
        (self.count() > 1).then(|| format!("{qualifier}{} times", count(self.count())))
    }

    /// Only a call that was allowed and also ended well is green.
    pub(super) fn badge(&self) -> Badge {
        match &self.ending {
            Ending::Refused => refusal_badge(self.decision.reason.as_deref().unwrap_or_default()),
            Ending::Outcome(outcome) => outcome_badge("Allowed", outcome),
            Ending::NotRecorded => Badge::new("Allowed, no end recorded", "quiet"),
            Ending::Unknown => Badge::new("Allowed, end not found yet", "quiet"),
        }
    }
}

fn refusal_badge(reason: &str) -> Badge {
    let is_held = reason == RefusalReason::ApprovalPending.name();
    let mut text = reason.replace('_', " ");
    if let Some(initial) = text.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    Badge::new(text, if is_held { "held" } else { "bad" })
}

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
pub(super) fn describe_ending(ending: &Ending) -> Option<String> {
    match ending {
        Ending::Refused => None,
        Ending::Outcome(outcome) => Some(describe_outcome(outcome)),
        Ending::NotRecorded => Some(
            "The trail has no outcome. The call is still running, or its gateway was killed.".into(),
        ),
        Ending::Unknown => Some(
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
