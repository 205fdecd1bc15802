//! The overview's page.

use std::ops::Range;
use std::time::Duration;

use askama::Template;
use http::header::REFRESH;
use http::{HeaderValue, Response};
use jiff::Timestamp;
use mcp_pep_audit::activity::{Busiest, Counts, Figures};
use mcp_pep_common::health::Reachability;
use mcp_pep_common::net::Body;

use super::badge::Badge;
use crate::browser::chart::{Chart, Column, Series};
use crate::browser::layout::{Site, Tab};
use crate::browser::links::search_query;
use crate::browser::markup::{escaped, relative_time};
use crate::browser::quantity::{count, duration};
use crate::error::ConsoleError;
use crate::operator::{Overview, Search, ServerRow, TrailSource};
use crate::trail_reads::TimeRange;

/// Each range, with its word in the query and its name on the page.
const RANGES: [(TimeRange, &str, &str); 3] = [
    (TimeRange::Hour, "hour", "1 hour"),
    (TimeRange::Day, "day", "24 hours"),
    (TimeRange::Week, "week", "7 days"),
];
const CALLS: &[Series] = &[
    Series {
        name: "All",
        class: "pale",
    },
    Series {
        name: "Failed",
        class: "bad",
    },
];
const REFUSALS: &[Series] = &[Series {
    name: "Refused",
    class: "held",
}];
const LATENCY: &[Series] = &[
    Series {
        name: "95th percentile",
        class: "pale",
    },
    Series {
        name: "Median",
        class: "good",
    },
];

#[derive(Template)]
#[template(path = "overview.html")]
struct Page<'a> {
    site: &'a Site,
    range: TimeRange,
    overview: &'a Overview,
    source: &'a TrailSource,
}

/// The busiest agents, or tools.
struct Ranking {
    title: &'static str,
    rows: Vec<RankingRow>,
    most_calls: u64,
    is_exact: bool,
}

struct RankingRow {
    name: String,
    server: Option<String>,
    counts: Counts,
    link: String,
}

/// Reads the query's `range`.
pub(in crate::browser) fn time_range(word: Option<&str>) -> Result<TimeRange, ConsoleError> {
    let Some(word) = word else {
        return Ok(TimeRange::Day);
    };
    match RANGES.iter().find(|(_, known, _)| *known == word) {
        Some((range, ..)) => Ok(*range),
        None => Err(ConsoleError::bad_request(
            "A range is `hour`, `day` or `week`.",
        )),
    }
}

pub(in crate::browser) fn overview(
    site: &Site,
    range: TimeRange,
    overview: &Overview,
) -> Response<Body> {
    let page = Page {
        site,
        range,
        overview,
        source: &overview.source,
    };
    let mut response = site.tab(Tab::OVERVIEW, &page);
    if page.is_counting() {
        let seconds = HeaderValue::from_static("2");
        response.headers_mut().insert(REFRESH, seconds);
    }
    response
}

impl Page<'_> {
    fn is_counting(&self) -> bool {
        self.overview.activity.percent_read < 100
    }

    fn servers_down(&self) -> usize {
        let servers = self.overview.servers.iter();
        servers
            .filter(|server| server.health.reachability.is_down())
            .count()
    }

    fn charts(&self) -> [Chart; 3] {
        let total = &self.overview.activity.total;
        let refused_share = 100.0 * total.counts.refused as f64 / total.counts.calls.max(1) as f64;
        let latency = |percent| total.latency.percentile(percent).map(duration);
        let calls = Chart {
            title: "Calls",
            figure: count(total.counts.calls),
            remark: format!(
                "Of these, {} failed after being allowed.",
                count(total.failed)
            ),
            series: CALLS,
            columns: self.columns("", |figures| vec![figures.counts.calls, figures.failed]),
            format: count,
        };
        let refusals = Chart {
            title: "Refusals",
            figure: count(total.counts.refused),
            remark: format!("That is {refused_share:.1}% of all calls."),
            series: REFUSALS,
            columns: self.columns("deny", |figures| vec![figures.counts.refused]),
            format: count,
        };
        let latency = Chart {
            title: "Latency",
            figure: latency(50).unwrap_or_else(|| "–".to_owned()),
            remark: latency(95).map_or_else(String::new, |slow| {
                format!("That is the median; 95% were within {slow}.")
            }),
            series: LATENCY,
            columns: self.columns("allow", latency_in_microseconds),
            format: |microseconds| duration(Duration::from_micros(microseconds)),
        };
        [calls, refusals, latency]
    }

    fn columns(&self, decision: &str, values: fn(&Figures) -> Vec<u64>) -> Vec<Column> {
        let column = |(time, figures): &(Range<Timestamp>, Figures)| Column {
            time: time.clone(),
            values: values(figures),
            link: self.link_to(&Search {
                decision: decision.to_owned(),
                since: time.start.to_string(),
                until: time.end.to_string(),
                ..Search::default()
            }),
        };
        self.overview
            .activity
            .intervals
            .iter()
            .map(column)
            .collect()
    }

    fn rankings(&self) -> [Ranking; 2] {
        let activity = &self.overview.activity;
        [
            self.ranking("Busiest agents", &activity.agents, |agent| {
                (agent.to_string(), None)
            }),
            self.ranking("Busiest tools", &activity.tools, |name| {
                (name.tool.to_string(), Some(name.server.to_string()))
            }),
        ]
    }

    fn ranking<Name>(
        &self,
        title: &'static str,
        busiest: &Busiest<Name>,
        name_and_server: fn(&Name) -> (String, Option<String>),
    ) -> Ranking {
        let mut rows = Vec::new();
        for (name, counts) in &busiest.names {
            let (name, server) = name_and_server(name);
            let link = self.link_to(&Search {
                words: format!("\"{name}\""),
                ..Search::default()
            });
            rows.push(RankingRow {
                name,
                server,
                counts: *counts,
                link,
            });
        }
        Ranking {
            title,
            most_calls: rows.first().map_or(0, |row| row.counts.calls),
            rows,
            is_exact: busiest.is_exact,
        }
    }

    fn link_to(&self, search: &Search) -> String {
        let path = Tab::DECISIONS.path;
        format!("{}{path}?{}", self.site.base, search_query(search, ""))
    }
}

fn latency_in_microseconds(figures: &Figures) -> Vec<u64> {
    let percentiles = [95, 50].map(|percent| figures.latency.percentile(percent));
    let durations = percentiles.into_iter().flatten();
    durations
        .map(|duration| duration.as_micros() as u64)
        .collect()
}

impl ServerRow {
    fn badge(&self) -> Badge {
        match self.health.reachability {
            Reachability::Up => Badge::new("Up", "good"),
            Reachability::Down { .. } => Badge::new("Down", "bad"),
            Reachability::Unknown => Badge::new("Not checked", "quiet"),
        }
    }

    /// Returns when the server last went up or down.
    fn since(&self) -> Option<String> {
        Some(Timestamp::try_from(self.health.since?).ok()?.to_string())
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if let Reachability::Down { cause } = &self.health.reachability {
            remarks.push(cause.clone());
        }
        match self.health.changed_definitions {
            None => {}
            Some(0) => remarks.push("No change from its pins found".to_owned()),
            Some(1) => remarks.push("1 definition differs from its pin".to_owned()),
            Some(changed) => remarks.push(format!("{changed} definitions differ from their pins")),
        }
        match self.health.processes {
            None => {}
            Some(1) => remarks.push("1 process".to_owned()),
            Some(processes) => remarks.push(format!("{processes} processes")),
        }
        remarks
    }
}
