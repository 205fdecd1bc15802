//! A record's members as text, for `audit search` and `audit show`.
//!
//! These commands read single members through `key_of!`. A whole typed record would lose the stored
//! order, and the members and words that only a later version knows.

use std::borrow::Cow;

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{
    CallerFields, Decision, LINE_KEYS, Members, Outcome, RecordedValue, ServerFields, Verdict,
    key_of,
};
use mcp_pep_wire::json::Value;

/// The members that have a column of their own in the table.
const COLUMN_KEYS: [&str; 4] = [
    key_of!(Decision, call_id),
    key_of!(ServerFields, server),
    key_of!(CallerFields, user),
    key_of!(CallerFields, agent),
];
/// A call's target is the first of these members that it has.
const TARGET_KEYS: [&str; 4] = [
    key_of!(Decision, tool),
    key_of!(Decision, prompt),
    key_of!(Decision, resource),
    key_of!(Decision, method),
];
const OUTCOME_DETAIL_KEYS: [&str; 6] = [
    key_of!(Outcome, reason),
    key_of!(Outcome, authorizers),
    key_of!(Outcome, code),
    key_of!(Outcome, status),
    key_of!(Outcome, sent),
    key_of!(Outcome, session),
];

/// Returns the text of the first of `keys` that the record has, or else an empty text.
pub(super) fn first_text<'a>(record: &'a StoredRecord<'_>, keys: &[&str]) -> Cow<'a, str> {
    keys.iter()
        .find_map(|key| record.text(key))
        .unwrap_or_default()
}

pub(super) fn call_id<'a>(record: &'a StoredRecord<'_>) -> Cow<'a, str> {
    record.text(key_of!(Decision, call_id)).unwrap_or_default()
}

/// Returns the tool, prompt or resource that was called, or else the method.
pub(super) fn target<'a>(record: &'a StoredRecord<'_>) -> Cow<'a, str> {
    first_text(record, &TARGET_KEYS)
}

pub(super) fn has_verdict(record: &StoredRecord<'_>, verdict: Verdict) -> bool {
    record.text(key_of!(Decision, decision)).as_deref() == Some(verdict.name())
}

/// Returns a string's text, or any other value's JSON.
pub(super) fn text_or_json(value: Value<'_>) -> Cow<'_, str> {
    value.text().unwrap_or(value.raw().into())
}

/// Returns each of a decision's values as `name=value`. A pseudonym is marked with `~`.
pub(super) fn values(decision: &StoredRecord<'_>) -> Vec<String> {
    let Some(stored) = decision.root().get(key_of!(Decision, values)) else {
        return Vec::new();
    };
    let mut texts = Vec::new();
    for element in stored.elements() {
        let value = RecordedValue::from_object(element);
        let name = value.name.trim_start_matches("args.");
        texts.push(match value.clear.or(value.masked) {
            Some(readable) => format!("{name}={readable}"),
            None => format!("{name}=~{}", value.pseudonym.unwrap_or_default()),
        });
    }
    texts
}

/// Returns how long a call took, and whatever else its outcome says.
pub(super) fn outcome_detail(outcome: &StoredRecord<'_>) -> String {
    let duration = outcome.number(key_of!(Outcome, duration_us));
    let duration = duration.map(milliseconds).unwrap_or_default();
    let details = named_pairs(outcome.root(), &OUTCOME_DETAIL_KEYS);
    match outcome.number(key_of!(Outcome, upstream_us)) {
        Some(upstream) => format!(
            "in {duration} (upstream {}) {details}",
            milliseconds(upstream)
        ),
        None => format!("in {duration} {details}"),
    }
}

fn milliseconds(micros: u64) -> String {
    format!("{}.{} ms", micros / 1000, micros % 1000 / 100)
}

/// Returns `key=value` for each member under one of `keys`, in the stored order.
pub(super) fn named_pairs(object: Value<'_>, keys: &[&str]) -> String {
    pairs(object, |key| keys.contains(&key))
}

/// Returns `key=value` for each member that has no column, whether or not this version knows it.
pub(super) fn other_pairs(object: Value<'_>) -> String {
    pairs(object, |key| {
        !LINE_KEYS.contains(&key) && !COLUMN_KEYS.contains(&key)
    })
}

/// Returns `key=value` for each member whose key is wanted, in the stored order.
pub(super) fn pairs(object: Value<'_>, is_wanted: impl Fn(&str) -> bool) -> String {
    let mut pairs = Vec::new();
    for (key, value) in object.members() {
        if is_wanted(&key) {
            pairs.push(format!("{key}={}", text_or_json(value)));
        }
    }
    pairs.join(" ")
}
