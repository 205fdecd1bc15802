//! What a call's records say of its result and of its caller's history, in words for people.

use mcp_pep_wire::json::Value;

use super::StoredRecord;
use crate::record::{Decision, Members, Observation, Outcome, RecordType, ResultAct, key_of};

/// One line of a description of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub heading: &'static str,
    pub text: String,
}

impl StoredRecord<'_> {
    /// Describes a decision's or an outcome's members about results, labels, known values and
    /// observed rules. Most records have none.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        let mut add = |heading, key, describe: fn(Value<'_>) -> String| {
            if let Some(member) = self.root().get(key) {
                let text = describe(member);
                notes.push(Note { heading, text });
            }
        };
        match self.record_type() {
            Some(RecordType::Decision) => {
                add("If enforced", key_of!(Decision, observed), observation);
                add("Had labels", key_of!(Decision, labels), names);
                add("Gave labels", key_of!(Decision, labels_given), names);
            }
            Some(RecordType::Outcome) => {
                add("Withheld by", key_of!(Outcome, rule), name);
                add("Result", key_of!(Outcome, results), acts);
                add("In shadow", key_of!(Outcome, shadow_results), acts);
                add("Gave labels", key_of!(Outcome, labels_given), names);
                add("Now known", key_of!(Outcome, known), counts);
            }
            _ => {}
        }
        notes
    }
}

fn observation(observed: Value<'_>) -> String {
    Observation::from_object(observed).to_string()
}

fn name(text: Value<'_>) -> String {
    text.text().unwrap_or_default().into_owned()
}

fn names(list: Value<'_>) -> String {
    let names: Vec<_> = list.elements().map(name).collect();
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    }
}

/// Returns a text such as `no-ssn (remove 1, redact email 2), short (max_items 30)`.
fn acts(list: Value<'_>) -> String {
    let mut acts: Vec<_> = list.elements().map(ResultAct::from_object).collect();
    acts.sort_by(|left, right| left.entry.cmp(&right.entry));
    let mut entries = Vec::new();
    for of_one_entry in acts.chunk_by(|left, right| left.entry == right.entry) {
        let actions: Vec<_> = of_one_entry
            .iter()
            .map(|act| format!("{} {}", act.kind(), act.count))
            .collect();
        if let Some(first) = of_one_entry.first() {
            entries.push(format!("{} ({})", first.entry, actions.join(", ")));
        }
    }
    entries.join(", ")
}

/// Returns a text such as `3 in payees`.
fn counts(sets: Value<'_>) -> String {
    let counts: Vec<_> = sets
        .members()
        .map(|(set, count)| format!("{} in {set}", count.raw()))
        .collect();
    counts.join(", ")
}
