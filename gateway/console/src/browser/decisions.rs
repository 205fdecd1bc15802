//! The page of recent decisions.

use askama::Template;
use http::Response;
use mcp_pep_audit::reader::{Note, RecentRecords};
use mcp_pep_audit::record::{
    CallerFields, Decision, Outcome, Record, RecordedValue, VoteSummary, key_of,
};
use mcp_pep_common::net::Body;
use mcp_pep_policy::RefusalReason;

use super::layout::{Site, Tab};
use super::markup::escaped;
use crate::operator::Search;

const MAX_ROWS: usize = 100;
const MAX_VALUES: usize = 20;

#[derive(Template)]
#[template(path = "decisions.html")]
struct Page<'a> {
    site: &'a Site,
    search: &'a Search,
    rows: Vec<Row>,
    has_older: bool,
}

/// A row stands for a run of decisions that look alike, as those of an agent that polls do.
struct Row {
    /// The time of `decision`, in the form of RFC 3339.
    time: String,
    /// The newest decision of the run.
    decision: Box<Decision>,
    /// What the call's two records say of its result and of its caller's history.
    notes: Vec<Note>,
    is_result_withheld: bool,
    count: usize,
}

pub(super) fn page(site: &Site, search: &Search, recent: &RecentRecords) -> Response<Body> {
    let mut rows = rows(recent);
    let has_older = recent.is_truncated || rows.len() > MAX_ROWS;
    rows.truncate(MAX_ROWS);
    let page = Page {
        site,
        search,
        rows,
        has_older,
    };
    site.tab(Tab::DECISIONS, &page)
}

/// Folds each run of like decisions into one row.
fn rows(recent: &RecentRecords) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for stored in &recent.records {
        let Some(Record::Decision(decision)) = stored.typed() else {
            continue;
        };
        // The time belongs to the line, so no typed record has it.
        let time = stored.time().unwrap_or_default().into_owned();
        let mut notes = stored.notes();
        let mut is_result_withheld = false;
        if let Some(outcome) = recent.outcomes.get(decision.call_id.as_str()) {
            notes.extend(outcome.notes());
            let reason = outcome.text(key_of!(Outcome, reason));
            is_result_withheld = reason.as_deref() == Some(RefusalReason::ResultDenied.name());
        }
        let row = Row {
            time,
            decision,
            notes,
            is_result_withheld,
            count: 1,
        };
        match rows.last_mut() {
            Some(last) if last.is_like(&row) => last.count += 1,
            _ => rows.push(row),
        }
    }
    rows
}

impl Page<'_> {
    fn days(&self) -> Vec<&[Row]> {
        self.rows
            .chunk_by(|left, right| left.day() == right.day())
            .collect()
    }
}

impl Row {
    fn is_like(&self, other: &Self) -> bool {
        let left = &self.decision;
        let right = &other.decision;
        self.server() == other.server()
            && self.issuer() == other.issuer()
            && self.user() == other.user()
            && self.agent() == other.agent()
            && left.endpoint == right.endpoint
            && left.method == right.method
            && left.tool == right.tool
            && left.prompt == right.prompt
            && left.uri == right.uri
            && left.reason == right.reason
            && left.cause == right.cause
            && left.rule == right.rule
            && left.values == right.values
            && left.approval == right.approval
            && self.notes == other.notes
            && self.is_result_withheld == other.is_result_withheld
    }

    /// Returns `None` if the call had no valid token.
    fn caller(&self) -> Option<&CallerFields> {
        self.decision.caller.0.as_deref()
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.caller()?.issuer)
    }

    fn client(&self) -> Option<&str> {
        self.caller()?.client.as_deref()
    }

    fn user(&self) -> &str {
        self.caller().map_or("", |caller| &caller.user)
    }

    fn agent(&self) -> &str {
        let agent = self.caller().and_then(|caller| caller.agent.as_deref());
        agent.unwrap_or_default()
    }

    fn server(&self) -> &str {
        let fields = self.decision.server.0.as_deref();
        fields.map_or("", |fields| &fields.server)
    }

    /// Returns `None` for what an endpoint answers itself, since it has no policy.
    fn policy_digest(&self) -> Option<&str> {
        let digest = self.decision.server.0.as_deref()?.policy.as_str();
        (!digest.is_empty()).then_some(digest)
    }

    /// Returns the tool, prompt or resource that was called, or else the method.
    fn target(&self) -> &str {
        let decision = &self.decision;
        let tool = decision.tool.as_deref();
        let prompt = decision.prompt.as_deref();
        let resource = decision.resource.as_deref();
        tool.or(prompt).or(resource).unwrap_or(&decision.method)
    }

    fn day(&self) -> String {
        self.time.chars().take(10).collect()
    }

    fn time_of_day(&self) -> String {
        self.time.chars().skip(11).take(8).collect()
    }

    /// Returns a few words for the decision, and their CSS class.
    fn badge(&self) -> (String, &'static str) {
        match self.decision.reason.as_deref() {
            None if self.is_result_withheld => ("result withheld".into(), "bad"),
            None => ("allowed".into(), "good"),
            Some(reason) if reason == RefusalReason::ApprovalPending.name() => {
                ("approval pending".into(), "held")
            }
            Some(reason) => (reason.replace('_', " "), "bad"),
        }
    }

    /// Returns the labels and texts that the row shows when it is opened.
    fn details(&self) -> Vec<(&str, String)> {
        let decision = &self.decision;
        let mut details = Vec::new();
        if let Some(values) = &decision.values {
            details.extend(values.iter().take(MAX_VALUES).map(value_detail));
        }
        if let Some(approval) = &decision.approval {
            details.extend(approval.votes.iter().map(vote_detail));
        }
        for note in &self.notes {
            details.push((note.heading, note.text.clone()));
        }
        let fields = [
            ("Time", Some(self.time.as_str())),
            ("Call", Some(decision.call_id.as_str())),
            ("Endpoint", decision.endpoint.as_deref()),
            ("Method", Some(decision.method.as_str())),
            ("Rule", decision.rule.as_deref()),
            ("Reason", decision.reason.as_deref()),
            ("Cause", decision.cause.as_deref()),
            ("Detail", decision.detail.as_deref()),
            ("Issuer", self.issuer()),
            ("Client", self.client()),
            ("Address", Some(decision.address.as_str())),
            ("Trace", decision.trace_id.as_deref()),
            ("Policy", self.policy_digest()),
        ];
        for (label, text) in fields {
            if let Some(text) = text {
                details.push((label, text.to_owned()));
            }
        }
        details
    }
}

fn value_detail(value: &RecordedValue) -> (&str, String) {
    let text = match value.clear.as_ref().or(value.masked.as_ref()) {
        Some(readable) => readable.to_string(),
        None => format!("~{}", value.pseudonym.as_deref().unwrap_or_default()),
    };
    (&value.name, text)
}

fn vote_detail(vote: &VoteSummary) -> (&str, String) {
    let label = if vote.approves {
        "Approved by"
    } else {
        "Rejected by"
    };
    if vote.reason.is_empty() {
        (label, vote.user.to_string())
    } else {
        (label, format!("{}: {}", vote.user, vote.reason))
    }
}
