//! The newest decisions in the audit trail.

use http::StatusCode;
use mcp_pep_audit::reader::{Filter, RecentRecords, TrailError, TrailReader};
use serde::{Serialize, Serializer};
use tokio::sync::Semaphore;

use super::Operator;
use crate::error::ConsoleError;

const MAX_DECISIONS: usize = 500;
const MAX_BYTES: u64 = 32 << 20;
const MAX_WORDS: usize = 8;
const SEARCHED_KEYS: &[&str] = &[
    "user", "agent", "client", "server", "tool", "prompt", "method", "reason", "cause", "rule",
    "call_id", "trace_id",
];

/// Searches take turns, so that together they hold one thread and one window of the trail.
static SEARCH_PERMIT: Semaphore = Semaphore::const_new(1);

#[derive(Default)]
pub(crate) struct Search {
    /// Each word, or text in double quotes, must be the whole value of one of the searched keys.
    pub(crate) words: String,
    /// `allow`, `deny`, or empty for both.
    pub(crate) decision: String,
}

impl Search {
    pub(crate) fn from_query(query: impl Iterator<Item = (String, String)>) -> Self {
        let mut search = Self::default();
        for (name, value) in query {
            match name.as_str() {
                "q" => search.words = value,
                "decision" => search.decision = value,
                _ => {}
            }
        }
        search
    }

    fn filter(&self) -> Result<Filter, ConsoleError> {
        let parts = self.words.split('"').enumerate();
        let words: Vec<_> = parts
            .flat_map(|(at, part)| {
                part.split(move |letter: char| at % 2 == 0 && letter.is_whitespace())
            })
            .filter(|word| !word.is_empty())
            .collect();
        if words.len() > MAX_WORDS {
            return Err(ConsoleError(
                StatusCode::BAD_REQUEST,
                format!("A search is at most {MAX_WORDS} words."),
            ));
        }
        let mut filter = Filter::default();
        words
            .into_iter()
            .for_each(|word| filter.require(SEARCHED_KEYS, word));
        match self.decision.as_str() {
            "" => {}
            decision @ ("allow" | "deny") => filter.require(&["decision"], decision),
            _ => {
                return Err(ConsoleError(
                    StatusCode::BAD_REQUEST,
                    "A decision is `allow` or `deny`.".into(),
                ));
            }
        }
        filter.require(&["type"], "decision");
        Ok(filter)
    }
}

pub(crate) struct Decisions(pub(crate) RecentRecords);

impl Serialize for Decisions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let records = self
            .0
            .records
            .iter()
            .map(|record| serde_json::from_str(record.root().raw()));
        let records: Vec<serde_json::Value> = records
            .collect::<Result<_, _>>()
            .map_err(serde::ser::Error::custom)?;
        serde_json::json!({ "decisions": records, "has_older": self.0.is_cut })
            .serialize(serializer)
    }
}

impl Operator {
    pub(crate) async fn decisions(&self, search: &Search) -> Result<Decisions, ConsoleError> {
        self.require_auditor()?;
        let (filter, folder) = (search.filter()?, self.services.trail.folder().to_owned());
        let permit = SEARCH_PERMIT.acquire().await;
        let read = move || -> Result<RecentRecords, TrailError> {
            let _permit = permit;
            TrailReader::open(&folder)?.newest(&filter, MAX_DECISIONS, MAX_BYTES)
        };
        let unreadable = |error: &dyn std::error::Error| {
            tracing::warn!(%error, "the console cannot read the audit trail");
            ConsoleError(
                StatusCode::SERVICE_UNAVAILABLE,
                "The audit trail cannot be read. The gateway's log says why.".into(),
            )
        };
        let read = tokio::task::spawn_blocking(read)
            .await
            .map_err(|error| unreadable(&error))?;
        read.map(Decisions).map_err(|error| unreadable(&error))
    }
}
