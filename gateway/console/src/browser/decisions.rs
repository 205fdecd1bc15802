//! The page of recent decisions.

use askama::Template;
use http::Response;
use mcp_pep_audit::reader::{RecentRecords, StoredRecord};
use mcp_pep_common::net::Body;
use mcp_pep_wire::json::Value;

use super::layout::{Site, Tab};
use super::markup::escaped;
use crate::operator::Search;

const MAX_ROWS: usize = 100;
const MAX_VALUES: usize = 20;
const DETAIL_LABELS: [(&str, &str); 12] = [
    ("time", "Time"),
    ("call_id", "Call"),
    ("method", "Method"),
    ("rule", "Rule"),
    ("reason", "Reason"),
    ("cause", "Cause"),
    ("detail", "Detail"),
    ("issuer", "Issuer"),
    ("client", "Client"),
    ("address", "Address"),
    ("trace_id", "Trace"),
    ("policy", "Policy"),
];

#[derive(Template)]
#[template(path = "decisions.html")]
struct Page<'a> {
    site: &'a Site,
    search: &'a Search,
    rows: Vec<Row<'a>>,
    has_older: bool,
}

/// The newest of a run of decisions that look alike, as those of an agent that polls do.
struct Row<'a> {
    record: &'a StoredRecord<'a>,
    count: usize,
}

pub(super) fn page(site: &Site, search: &Search, newest: &RecentRecords) -> Response<Body> {
    let is_alike = |left: &StoredRecord<'_>, right: &StoredRecord<'_>| {
        let keys = [
            "server", "issuer", "user", "agent", "method", "tool", "prompt", "uri", "reason",
            "cause", "rule", "values", "approval",
        ];
        keys.iter().all(|key| {
            left.root().get(key).map(Value::raw) == right.root().get(key).map(Value::raw)
        })
    };
    let runs = newest.records.chunk_by(|left, right| is_alike(left, right));
    let mut rows: Vec<_> = runs
        .filter_map(|run| {
            Some(Row {
                record: run.first()?,
                count: run.len(),
            })
        })
        .collect();
    let has_older = newest.is_cut || rows.len() > MAX_ROWS;
    rows.truncate(MAX_ROWS);
    site.tab(
        Tab::DECISIONS,
        &Page {
            site,
            search,
            rows,
            has_older,
        },
    )
}

impl<'a> Page<'a> {
    fn days(&self) -> Vec<&[Row<'a>]> {
        self.rows
            .chunk_by(|left, right| left.day() == right.day())
            .collect()
    }
}

impl Row<'_> {
    fn text(&self, key: &str) -> String {
        text_of(self.record.root(), &[key])
    }

    fn target(&self) -> String {
        text_of(
            self.record.root(),
            &["tool", "prompt", "resource", "method"],
        )
    }

    fn day(&self) -> String {
        self.text("time").chars().take(10).collect()
    }

    fn time_of_day(&self) -> String {
        self.text("time").chars().skip(11).take(8).collect()
    }

    /// A few words for the decision, and their style.
    fn badge(&self) -> (String, &'static str) {
        match self.record.text("reason").as_deref() {
            None => ("allowed".into(), "good"),
            Some(reason) => (
                reason.replace('_', " "),
                if reason == "approval_pending" {
                    "held"
                } else {
                    "bad"
                },
            ),
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        let root = self.record.root();
        let list = |path: &[&str]| root.at(path).into_iter().flat_map(Value::elements);
        let values = list(&["values"]).take(MAX_VALUES).map(|value| {
            let is_pseudonym = value.get("clear").or(value.get("masked")).is_none();
            let text = text_of(value, &["clear", "masked", "pseudonym"]);
            (
                text_of(value, &["name"]),
                if is_pseudonym {
                    format!("~{text}")
                } else {
                    text
                },
            )
        });
        let votes = list(&["approval", "votes"]).map(|vote| {
            let approves = vote
                .get("approves")
                .is_some_and(|flag| flag.raw() == "true");
            let (user, reason) = (text_of(vote, &["user"]), text_of(vote, &["reason"]));
            let label = if approves {
                "Approved by"
            } else {
                "Rejected by"
            };
            (
                label.to_owned(),
                if reason.is_empty() {
                    user
                } else {
                    format!("{user}: {reason}")
                },
            )
        });
        let plain = DETAIL_LABELS
            .iter()
            .filter_map(|(key, label)| Some(((*label).to_owned(), self.record.text(key)?.into())));
        values.chain(votes).chain(plain).collect()
    }
}

/// The text under the first of `keys` that has one.
fn text_of(object: Value<'_>, keys: &[&str]) -> String {
    keys.iter()
        .find_map(|key| object.get(key)?.text())
        .unwrap_or_default()
        .into_owned()
}
