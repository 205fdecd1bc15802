//! What the pages that read the audit trail share: their paging, and their rows.

use askama::Template;
use mcp_pep_policy::RefusalReason;

use super::badge::Badge;
use super::outcome::outcome_badge;
use crate::browser::layout::Site;
use crate::browser::links::search_query;
use crate::browser::quantity::{count, day, time_of_day};
use crate::operator::{Coverage, DecisionRow, RowEnding, Search};

/// The links to the newest and to older entries, and how far this page goes back.
#[derive(Template)]
#[template(path = "trail_pager.html")]
pub(super) struct TrailPager<'a> {
    /// The page's URL, without its query.
    url: String,
    search: &'a Search,
    coverage: &'a Coverage,
}

impl<'a> TrailPager<'a> {
    pub(super) fn new(site: &Site, path: &str, search: &'a Search, coverage: &'a Coverage) -> Self {
        Self {
            url: format!("{}{path}", site.base),
            search,
            coverage,
        }
    }

    fn query_from(&self, start: &str) -> String {
        search_query(self.search, start)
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
    pub(super) fn agent_or_client(&self) -> Option<&str> {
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

    /// Returns the row's badge. Only a call that was allowed and also ended well is green.
    pub(super) fn badge(&self) -> Badge {
        match &self.ending {
            RowEnding::Refused => {
                refusal_badge(self.decision.reason.as_deref().unwrap_or_default())
            }
            RowEnding::Outcome(outcome) => outcome_badge("Allowed", outcome),
            RowEnding::NotRecorded => Badge::new("Allowed, no end recorded", "quiet"),
            RowEnding::Unknown => Badge::new("Allowed, end not found yet", "quiet"),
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
