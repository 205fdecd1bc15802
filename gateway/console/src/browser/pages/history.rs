//! The page of what operators did.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;

use super::badge::Badge;
use super::trail::{TrailPager, by_day};
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::escaped;
use crate::browser::quantity::{count, time_of_day};
use crate::operator::{ActionRow, Coverage, Search, TrailSource};

#[derive(Template)]
#[template(path = "history.html")]
struct Page<'a> {
    site: &'a Site,
    search: &'a Search,
    days: Vec<(&'a str, &'a [ActionRow])>,
    coverage: &'a Coverage,
    source: &'a TrailSource,
    pager: TrailPager<'a>,
}

pub(in crate::browser) fn history(
    site: &Site,
    search: &Search,
    rows: &[ActionRow],
    coverage: &Coverage,
) -> Response<Body> {
    let page = Page {
        site,
        search,
        days: by_day(rows, |row| &row.time),
        coverage,
        source: &coverage.source,
        pager: TrailPager::new(site, Tab::HISTORY.path, search, coverage),
    };
    site.tab(Tab::HISTORY, &page)
}

impl ActionRow {
    /// Returns what the operator set out to do.
    fn verb(&self) -> &str {
        match (self.kind.as_str(), self.record.vote.as_deref()) {
            ("approval", Some("approve")) => "Approve",
            ("approval", Some("reject")) => "Reject",
            ("approval", _) => "Withdraw a vote on",
            ("block", _) => "Block",
            ("unblock", _) => "Unblock",
            ("budget_reset", _) => "Reset",
            ("labels_cleared", _) => "Clear the labels of",
            ("loss_accepted", _) => "Accept the loss of the store's data",
            (other, _) => other,
        }
    }

    /// Returns the name of the party, tool or budget.
    fn object(&self) -> &str {
        let record = &self.record;
        let party = record.party.as_ref().map(|party| &party.name);
        let object = party.or(record.target.as_ref()).or(record.rule.as_ref());
        object.map_or("", |name| name.as_str())
    }

    /// Returns the words that say more closely what the object is.
    fn qualifiers(&self) -> Vec<String> {
        let record = &self.record;
        let mut words = Vec::new();
        if let Some(labels) = &record.labels {
            words.push(labels.join(", "));
        } else if let Some(party) = &record.party {
            let kind = if party.kind == "agent" {
                "an agent"
            } else {
                "a user"
            };
            words.push(match &party.issuer {
                Some(issuer) => format!("as {kind} at {issuer}"),
                None => format!("as {kind}"),
            });
        }
        words.extend(record.server.iter().map(|server| format!("on {server}")));
        if self.changes > 1 {
            words.push(format!("{} accounts", count(self.changes)));
        } else {
            words.extend(record.key.iter().flatten().map(ToString::to_string));
        }
        words
    }

    fn badge(&self) -> Badge {
        match (self.changes, &self.failure) {
            _ if self.is_uncertain => Badge::new("May have taken effect", "held"),
            (0, None) => Badge::new("Begun, no end on this page", "held"),
            (0, Some(_)) => Badge::new("Failed", "bad"),
            (_, Some(_)) => Badge::new("Partly done", "held"),
            (_, None) => Badge::new("Done", "good"),
        }
    }
}
