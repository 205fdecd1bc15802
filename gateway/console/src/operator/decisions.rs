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
    "user", "agent", "client", "server", "endpoint", "tool", "prompt", "method", "reason", "cause",
    "rule", "call_id", "trace_id",
];

/// The permit for one search at a time, so that all searches together use one thread and one
/// window of the trail.
static SEARCH_PERMIT: Semaphore = Semaphore::const_new(1);

#[derive(Default)]
pub(crate) struct Search {
    /// Each word, or text in double quotes, must be the whole value of one of the searched keys.
    pub(crate) words: String,
    /// The verdict to search for: `allow`, `deny`, or empty for both.
    pub(crate) decision: String,
}

impl Search {
    pub(crate) fn from_query(query: impl IntoIterator<Item = (String, String)>) -> Self {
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

    /// Splits the search at whitespace, except between double quotes.
    fn split_words(&self) -> Vec<&str> {
        let mut words = Vec::new();
        let mut is_quoted = false;
        for part in self.words.split('"') {
            if is_quoted {
                words.push(part);
            } else {
                words.extend(part.split_whitespace());
            }
            is_quoted = !is_quoted;
        }
        words.retain(|word| !word.is_empty());
        words
    }

    fn filter(&self) -> Result<Filter, ConsoleError> {
        let words = self.split_words();
        if words.len() > MAX_WORDS {
            return Err(ConsoleError::bad_request(format!(
                "A search is at most {MAX_WORDS} words."
            )));
        }
        let mut filter = Filter::default();
        for word in words {
            filter.require(SEARCHED_KEYS, word);
        }
        match self.decision.as_str() {
            "" => {}
            decision @ ("allow" | "deny") => filter.require(&["decision"], decision),
            _ => {
                return Err(ConsoleError::bad_request(
                    "A decision is `allow` or `deny`.",
                ));
            }
        }
        filter.require(&["type"], "decision");
        Ok(filter)
    }
}

/// The result of a search, newest first. Its JSON has every member of each stored record.
pub(crate) struct Decisions(pub(crate) RecentRecords);

impl Serialize for Decisions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut records: Vec<serde_json::Value> = Vec::new();
        for record in &self.0.records {
            let parsed = serde_json::from_str(record.root().raw());
            records.push(parsed.map_err(serde::ser::Error::custom)?);
        }
        let json = serde_json::json!({ "decisions": records, "has_older": self.0.is_truncated });
        json.serialize(serializer)
    }
}

impl Operator {
    pub(crate) async fn decisions(&self, search: &Search) -> Result<Decisions, ConsoleError> {
        self.require_auditor()?;
        let filter = search.filter()?;
        let folder = self.services.trail.folder().to_owned();
        let permit = SEARCH_PERMIT.acquire().await;
        let read = move || -> Result<RecentRecords, TrailError> {
            // The thread keeps the permit, since it reads on even if the client hangs up.
            let _permit = permit;
            TrailReader::open(&folder)?.newest(&filter, MAX_DECISIONS, MAX_BYTES)
        };
        match tokio::task::spawn_blocking(read).await {
            Ok(Ok(records)) => Ok(Decisions(records)),
            Ok(Err(error)) => Err(unreadable_trail(&error)),
            Err(error) => Err(unreadable_trail(&error)),
        }
    }
}

fn unreadable_trail(error: &dyn std::error::Error) -> ConsoleError {
    tracing::warn!(%error, "the console cannot read the audit trail");
    ConsoleError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "The audit trail cannot be read. The gateway's log says why.",
    )
}
