//! The history of what operators did: votes, blocks, resets and the like.

use std::collections::HashMap;
use std::ops::ControlFlow;

use mcp_pep_audit::reader::{Position, Prefilter, StoredRecord};
use mcp_pep_audit::record::{ActionRecord, Members, RecordType, Text, key_of};

use super::matching::Words;
use super::reading::Collector;
use super::{Coverage, Search};
use crate::error::ConsoleError;
use crate::operator::Operator;

const MAX_ROWS: usize = 100;

/// One action, put together from its records.
pub(crate) struct ActionRow {
    /// The type of the record that says that such an action took effect, such as `unblock`.
    pub(crate) kind: Text,
    /// The action's newest record that says what it was about.
    pub(crate) record: ActionRecord,
    pub(crate) time: String,
    /// How many changes are recorded. A reset has one for each account.
    pub(crate) changes: u64,
    /// This is true if the store did not confirm a change in time.
    pub(crate) is_uncertain: bool,
    /// Why the action, or the rest of it, did not take effect.
    pub(crate) failure: Option<Text>,
}

struct ActionCollector {
    words: Words,
    rows: Vec<ActionRow>,
    /// The failures whose action's beginning is yet to be read, by the action's id. A failure's own
    /// record does not say what the action was about.
    failures: HashMap<Text, Text>,
}

impl Operator {
    pub(crate) async fn actions(
        &self,
        search: &Search,
    ) -> Result<(Vec<ActionRow>, Coverage), ConsoleError> {
        self.require_auditor()?;
        let mut prefilter = Prefilter::default();
        prefilter.require_any_of(&[r#","why":"#]);
        let collector = ActionCollector {
            words: search.split_words()?,
            rows: Vec::new(),
            failures: HashMap::new(),
        };
        let reading = self.open_trail().await?;
        let (found, coverage) = reading.collect(search, prefilter, collector).await?;
        Ok((found.rows, coverage))
    }
}

impl Collector for ActionCollector {
    fn offer(&mut self, stored: StoredRecord<'_>, _: Position) -> ControlFlow<()> {
        if stored.text(key_of!(ActionRecord, why)).is_none() {
            return ControlFlow::Continue(());
        }
        let record = ActionRecord::from_object(stored.root());
        let record_type = stored.record_type();
        if record_type == Some(RecordType::ActFailed) {
            let cause = record.detail.unwrap_or_default();
            self.failures.insert(record.act_id, cause);
            return ControlFlow::Continue(());
        }
        let is_beginning = record_type == Some(RecordType::ActBegun);
        let failure = if is_beginning {
            self.failures.remove(&record.act_id)
        } else {
            self.failures.get(&record.act_id).cloned()
        };
        let own_type = || stored.type_name().unwrap_or_default().into();
        let row = ActionRow {
            kind: record.act.clone().unwrap_or_else(own_type),
            time: stored.time().unwrap_or_default().into_owned(),
            changes: u64::from(!is_beginning),
            is_uncertain: record.result.as_deref() == Some("uncertain"),
            failure,
            record,
        };
        self.add(row)
    }
}

impl ActionCollector {
    fn add(&mut self, row: ActionRow) -> ControlFlow<()> {
        if !self.words.match_action(&row.kind, &row.record) {
            return ControlFlow::Continue(());
        }
        // Version 0.1.0 gave an action no id.
        let id = &row.record.act_id;
        let is_same_action = |known: &&mut ActionRow| !id.is_empty() && known.record.act_id == id;
        if let Some(known) = self.rows.iter_mut().rev().find(is_same_action) {
            known.changes += row.changes;
            known.is_uncertain |= row.is_uncertain;
        } else if self.rows.len() < MAX_ROWS {
            self.rows.push(row);
        } else {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}
