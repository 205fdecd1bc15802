//! Searching the trail's decisions: everyone's for an auditor, and their own for anyone.

use std::ops::ControlFlow;

use mcp_pep_audit::reader::{CallEnd, Position, Prefilter, StoredRecord};
use mcp_pep_audit::record::{Decision, Record, Text};
use serde::Serialize;
use serde_json::{Map, Value};

use super::matching::{Words, needle};
use super::reading::Collector;
use super::rows::merge_summaries;
use super::{Coverage, DecisionRow, Search, TrailSource};
use crate::error::ConsoleError;
use crate::operator::Operator;

const MAX_ROWS: usize = 100;
const MAX_OWN_ROWS: usize = 25;
const MAX_RECORDS: usize = 500;

/// Which decisions a search finds.
struct Selection {
    words: Words,
    must_be_allowed: Option<bool>,
    /// The issuer and the user whose calls they must be.
    person: Option<(String, String)>,
}

struct RowCollector {
    selection: Selection,
    max_rows: usize,
    rows: Vec<DecisionRow>,
    /// The id and position of each allowed row's call, in the order of the rows.
    allowed: Vec<(Text, Position)>,
}

struct RecordCollector {
    selection: Selection,
    records: Vec<Value>,
    allowed: Vec<(Text, Position)>,
}

/// The API's answer to a search. It has every member of each stored record.
#[derive(Serialize)]
pub(crate) struct DecisionRecords {
    /// The newest comes first.
    decisions: Vec<Value>,
    /// The outcomes that were found, by their call's id.
    outcomes: Map<String, Value>,
    has_older: bool,
    /// The `start` of the next page.
    next: Option<String>,
    trail: TrailSource,
}

impl Operator {
    pub(crate) async fn decisions(
        &self,
        search: &Search,
    ) -> Result<(Vec<DecisionRow>, Coverage), ConsoleError> {
        self.require_auditor()?;
        self.rows(search, Selection::of(search)?, MAX_ROWS).await
    }

    /// Returns this person's own calls. The search's words are ignored, since they would reach
    /// members that only auditors may see.
    pub(crate) async fn own_decisions(
        &self,
        search: &Search,
    ) -> Result<(Vec<DecisionRow>, Coverage), ConsoleError> {
        let selection = Selection {
            words: Words::default(),
            must_be_allowed: search.must_be_allowed()?,
            person: Some((self.issuer().to_owned(), self.user.clone())),
        };
        self.rows(search, selection, MAX_OWN_ROWS).await
    }

    pub(crate) async fn decision_records(
        &self,
        search: &Search,
    ) -> Result<DecisionRecords, ConsoleError> {
        self.require_auditor()?;
        let selection = Selection::of(search)?;
        let prefilter = selection.prefilter(&["decision"]);
        let collector = RecordCollector {
            selection,
            records: Vec::new(),
            allowed: Vec::new(),
        };
        let reading = self.open_trail().await?;
        let (found, coverage) = reading.collect(search, prefilter, collector).await?;
        let ends = reading.ends_of(search, &found.allowed).await?;
        let mut outcomes = Map::new();
        for ((call_id, _), end) in found.allowed.into_iter().zip(ends) {
            if let CallEnd::Recorded(record) = end {
                outcomes.insert(call_id.into(), as_json(&record));
            }
        }
        Ok(DecisionRecords {
            decisions: found.records,
            outcomes,
            has_older: coverage.next.is_some(),
            next: coverage.next,
            trail: coverage.source,
        })
    }

    async fn rows(
        &self,
        search: &Search,
        selection: Selection,
        max_rows: usize,
    ) -> Result<(Vec<DecisionRow>, Coverage), ConsoleError> {
        let prefilter = selection.prefilter(&["decision", "summary"]);
        let collector = RowCollector {
            selection,
            max_rows,
            rows: Vec::new(),
            allowed: Vec::new(),
        };
        let reading = self.open_trail().await?;
        let (mut found, coverage) = reading.collect(search, prefilter, collector).await?;
        let ends = reading.ends_of(search, &found.allowed).await?;
        let allowed_rows = found.rows.iter_mut().filter(|row| row.is_allowed());
        for (row, end) in allowed_rows.zip(ends) {
            row.set_end(end);
        }
        Ok((merge_summaries(found.rows), coverage))
    }
}

impl Selection {
    fn of(search: &Search) -> Result<Self, ConsoleError> {
        Ok(Self {
            words: search.split_words()?,
            must_be_allowed: search.must_be_allowed()?,
            person: None,
        })
    }

    fn prefilter(&self, types: &'static [&'static str]) -> Prefilter {
        let mut prefilter = Prefilter::of_types(types);
        self.words.narrow(&mut prefilter);
        if let Some((_, user)) = &self.person {
            prefilter.require(needle(user));
        }
        if self.must_be_allowed == Some(false) {
            // A refusal has `reason`, and a summary has `unrecorded`.
            prefilter.require_any_of(&[r#""reason":"#, r#""unrecorded":"#]);
        }
        prefilter
    }

    fn finds(&self, decision: &Decision) -> bool {
        let is_allowed = decision.reason.is_none();
        let is_made_for = |(issuer, user): &(String, String)| {
            let caller = decision.caller.0.as_ref();
            caller.is_some_and(|caller| caller.issuer == issuer && caller.user == user)
        };
        self.must_be_allowed.is_none_or(|must| must == is_allowed)
            && self.person.as_ref().is_none_or(is_made_for)
            && self.words.match_decision(decision)
    }
}

impl Collector for RowCollector {
    fn offer(&mut self, record: StoredRecord<'_>, position: Position) -> ControlFlow<()> {
        let time = record.time().unwrap_or_default();
        let mut offered = match record.typed() {
            Some(Record::Decision(decision)) => {
                vec![DecisionRow::recorded(decision, &time, record.notes())]
            }
            Some(Record::Summary(summary)) => DecisionRow::counted(&summary, &time),
            _ => Vec::new(),
        };
        offered.retain(|row| self.selection.finds(&row.decision));
        let is_new = |row| !self.rows.iter().any(|known| known.is_like(row));
        if self.rows.len() >= self.max_rows && offered.iter().any(is_new) {
            return ControlFlow::Break(());
        }
        for row in offered {
            if row.is_allowed() {
                let call_id = row.decision.call_id.clone();
                self.allowed.push((call_id, position.clone()));
            }
            match self.rows.iter_mut().find(|known| known.is_like(&row)) {
                Some(known) => known.merge(row),
                None => self.rows.push(row),
            }
        }
        ControlFlow::Continue(())
    }
}

impl Collector for RecordCollector {
    fn offer(&mut self, record: StoredRecord<'_>, position: Position) -> ControlFlow<()> {
        if let Some(Record::Decision(decision)) = record.typed()
            && self.selection.finds(&decision)
        {
            if self.records.len() == MAX_RECORDS {
                return ControlFlow::Break(());
            }
            self.records.push(as_json(&record));
            if decision.reason.is_none() {
                self.allowed.push((decision.call_id, position));
            }
        }
        ControlFlow::Continue(())
    }
}

fn as_json(record: &StoredRecord<'_>) -> Value {
    serde_json::from_str(record.root().raw()).unwrap_or_default()
}
