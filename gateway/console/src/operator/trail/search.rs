//! A search of the trail, as it is typed.

use jiff::Timestamp;
use mcp_pep_audit::reader::{Cursor, Period, parse_time};

use super::matching::Words;
use crate::error::ConsoleError;

const MAX_WORDS: usize = 8;
const MAX_SEARCH_BYTES: usize = 1000;

/// The fields of a search. Each is empty if it was not given.
#[derive(Default)]
pub(crate) struct Search {
    pub(crate) words: String,
    /// The verdict to search for: `allow` or `deny`.
    pub(crate) decision: String,
    pub(crate) since: String,
    pub(crate) until: String,
    /// Where the page starts, unless it is the first.
    pub(crate) start: String,
}

impl Search {
    pub(crate) fn from_query(query: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut search = Self::default();
        for (name, value) in query {
            match name.as_str() {
                "q" => search.words = value,
                "decision" => search.decision = value,
                "since" => search.since = value,
                "until" => search.until = value,
                "start" => search.start = value,
                _ => {}
            }
        }
        search
    }

    pub(super) fn period(&self) -> Result<Period, ConsoleError> {
        let since = optional_time(&self.since)?;
        let until = optional_time(&self.until)?;
        if since.is_some() && until.is_some() && since > until {
            return Err(ConsoleError::bad_request(
                "The search's period ends before it begins.",
            ));
        }
        Ok(Period::new(since, until))
    }

    pub(super) fn cursor(&self) -> Result<Option<Cursor>, ConsoleError> {
        if self.start.is_empty() {
            return Ok(None);
        }
        let cursor = Cursor::parse(&self.start).ok_or_else(|| {
            ConsoleError::bad_request("This link to older entries is damaged. Search again.")
        })?;
        Ok(Some(cursor))
    }

    /// Returns whether the calls must have been allowed, or `None` if that does not matter.
    pub(super) fn must_be_allowed(&self) -> Result<Option<bool>, ConsoleError> {
        match self.decision.as_str() {
            "" => Ok(None),
            "allow" => Ok(Some(true)),
            "deny" => Ok(Some(false)),
            _ => Err(ConsoleError::bad_request(
                "A decision is `allow` or `deny`.",
            )),
        }
    }

    /// Splits the search at whitespace, except between double quotes.
    pub(crate) fn split_words(&self) -> Result<Words, ConsoleError> {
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
        if words.len() > MAX_WORDS || self.words.len() > MAX_SEARCH_BYTES {
            return Err(ConsoleError::bad_request(format!(
                "A search is at most {MAX_WORDS} words and {MAX_SEARCH_BYTES} bytes."
            )));
        }
        Ok(Words::new(words))
    }
}

fn optional_time(text: &str) -> Result<Option<Timestamp>, ConsoleError> {
    match text.trim() {
        "" => Ok(None),
        text => parse_time(text).map(Some).map_err(|expected| {
            ConsoleError::bad_request(format!("“{text}” is not a time: {expected}."))
        }),
    }
}
