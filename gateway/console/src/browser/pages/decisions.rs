//! The page of decisions.

use askama::Template;
use http::Response;
use mcp_pep_audit::record::{NearestRule, RecordedValue, VoteSummary};
use mcp_pep_common::net::Body;
use mcp_pep_common::text::truncated_to;

use super::outcome::describe_ending;
use super::trail::{TrailPager, by_day};
use super::url_encoded;
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::escaped;
use crate::browser::quantity::{count, day, time_of_day};
use crate::operator::{Coverage, DecisionRow, Search, TrailSource};

const MAX_VALUES: usize = 20;
const MAX_PREVIEW_BYTES: usize = 32;

#[derive(Template)]
#[template(path = "decisions.html")]
struct Page<'a> {
    site: &'a Site,
    search: &'a Search,
    days: Vec<(&'a str, &'a [DecisionRow])>,
    coverage: &'a Coverage,
    source: &'a TrailSource,
    pager: TrailPager<'a>,
    is_admin: bool,
}

pub(in crate::browser) fn decisions(
    site: &Site,
    search: &Search,
    rows: &[DecisionRow],
    coverage: &Coverage,
    is_admin: bool,
) -> Response<Body> {
    let page = Page {
        site,
        search,
        days: by_day(rows, |row| &row.time),
        coverage,
        source: &coverage.source,
        pager: TrailPager::new(site, Tab::DECISIONS.path, search, coverage),
        is_admin,
    };
    site.tab(Tab::DECISIONS, &page)
}

impl DecisionRow {
    /// Returns a warning if the call's server did not enforce its rules.
    fn observation(&self) -> Option<&'static str> {
        self.decision.server.0.as_ref()?.mode?;
        let answer = self
            .decision
            .observed
            .as_ref()
            .map(|observed| observed.decision.as_str());
        Some(match answer {
            None | Some("allow") => "Observed",
            Some("require_approval") => "Observed: would be held",
            Some("external_authz") => "Observed: would ask an authorizer",
            Some(_) => "Observed: would be refused",
        })
    }

    /// Returns a short text such as `amount 250`, which tells the calls of one tool apart.
    fn first_revealed_value(&self) -> Option<String> {
        self.decision.values.iter().flatten().find_map(|value| {
            let name = value.name.strip_prefix("args.")?;
            let text = truncated_to(value.clear.as_ref()?, MAX_PREVIEW_BYTES);
            Some(format!("{name} {text}"))
        })
    }

    /// Returns a button's text, and the query of the form for a block, for each party of the call.
    fn block_links(&self) -> Vec<(&'static str, String)> {
        let Some(caller) = self.caller() else {
            return Vec::new();
        };
        let issuer = url_encoded(&caller.issuer);
        let query = |kind, name: &str| format!("{kind}={}&issuer={issuer}", url_encoded(name));
        let mut links = Vec::new();
        if let Some(agent) = self.agent_or_client() {
            links.push(("Block this agent", query("agent", agent)));
        }
        links.push(("Block this user", query("user", &caller.user)));
        links
    }

    /// Returns the labels and texts that the row shows when it is opened.
    fn details(&self) -> Vec<(&str, String)> {
        let decision = &self.decision;
        let mut details = Vec::new();
        details.extend(describe_ending(&self.ending).map(|text| ("End", text)));
        if let Some(nearest) = &decision.nearest {
            let reasons = NearestRule::describe_all(nearest);
            details.extend(reasons.into_iter().map(|text| ("Why", text)));
        }
        details.extend(self.describe_count().map(|text| ("Count", text)));
        if let Some(values) = &decision.values {
            details.extend(values.iter().take(MAX_VALUES).map(value_detail));
        }
        if let Some(approval) = &decision.approval {
            details.extend(approval.votes.iter().map(vote_detail));
        }
        for note in &self.notes {
            details.push((note.heading, note.text.clone()));
        }
        if let Some(claims) = &decision.unverified
            && !claims.0.is_empty()
        {
            let claims = claims.0.iter();
            let claims: Vec<_> = claims.map(|(key, text)| format!("{key} {text}")).collect();
            details.push(("Unverified", claims.join(", ")));
        }
        for (label, text) in self.plain_fields() {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                details.push((label, text.to_owned()));
            }
        }
        details
    }

    fn plain_fields(&self) -> [(&'static str, Option<&str>); 13] {
        let decision = &self.decision;
        let caller = self.caller();
        let policy = decision
            .server
            .0
            .as_ref()
            .map(|server| server.policy.as_str());
        [
            ("Time", Some(self.time.as_str())),
            ("Call", Some(decision.call_id.as_str())),
            ("Endpoint", decision.endpoint.as_deref()),
            ("Method", Some(decision.method.as_str())),
            ("Rule", decision.rule.as_deref()),
            ("Reason", decision.reason.as_deref()),
            ("Cause", decision.cause.as_deref()),
            ("Detail", decision.detail.as_deref()),
            ("Issuer", caller.map(|caller| caller.issuer.as_str())),
            ("Client", caller.and_then(|caller| caller.client.as_deref())),
            ("Address", Some(decision.address.as_str())),
            ("Trace", decision.trace_id.as_deref()),
            ("Policy", policy),
        ]
    }

    fn describe_count(&self) -> Option<String> {
        let recorded = count(self.recorded);
        let counted = count(self.counted);
        let since = format!(
            "{} {}",
            day(&self.first_time),
            time_of_day(&self.first_time)
        );
        match (self.recorded, self.counted) {
            (..=1, 0) => None,
            (_, 0) => Some(format!(
                "{recorded} on this page, since {since}. The details are of the newest."
            )),
            (0, _) => Some(format!(
                "{counted} on this page. Refusals came so fast that the trail only counted them."
            )),
            _ => Some(format!(
                "{recorded} recorded on this page, since {since}. Another {counted} came so fast that they were only counted, and their arguments may differ."
            )),
        }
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
