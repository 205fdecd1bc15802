//! Which records a search returns.

use foldhash::HashSet;
use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::{Value, quoted};
use memchr::memmem::Finder;

use super::StoredRecord;
use crate::record::{Decision, RecordType, RecordedValue, Verdict, key_of};

/// A record passes if it meets every condition. So does the outcome of a decision that passed.
#[derive(Default)]
pub struct Filter {
    since: Option<String>,
    until: Option<String>,
    /// Each must be the text, or one of the texts, under one of its keys.
    fields: Vec<(&'static [&'static str], String)>,
    values: Vec<ValueCondition>,
    /// Texts that a line must hold, to be worth parsing.
    needles: Vec<Finder<'static>>,
}

struct ValueCondition {
    name: String,
    /// The value as typed and as a number is recorded, each in clear and as its pseudonym.
    forms: Vec<(&'static str, String)>,
}

impl Filter {
    pub fn between(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        let as_recorded = |time: Timestamp| format!("{time:.3}");
        Self {
            since: since.map(as_recorded),
            until: until.map(as_recorded),
            ..Self::default()
        }
    }

    pub fn require(&mut self, keys: &'static [&'static str], text: &str) {
        self.needles.push(Finder::new(&quoted(text)).into_owned());
        self.fields.push((keys, text.to_owned()));
    }

    /// `name` is an argument, or a path that starts with `args.` or `claims.`.
    pub fn require_value(&mut self, name: &str, value: &str, keys: &Keys) {
        let is_path = ["args.", "args[", "claims.", "claims["]
            .iter()
            .any(|root| name.starts_with(root));
        let name = if is_path {
            name.to_owned()
        } else {
            format!("args.{name}")
        };
        let number = Decimal::parse(&value.replace('_', "")).map(|number| number.to_string());
        let spellings = std::iter::once(value.to_owned()).chain(number);
        let forms = spellings
            .flat_map(|text| {
                [
                    (key_of!(RecordedValue, pseudonym), keys.pseudonym(&text)),
                    (key_of!(RecordedValue, clear), text),
                ]
            })
            .collect();
        self.needles
            .push(Finder::new(quoted(&name).trim_end_matches('"')).into_owned());
        self.values.push(ValueCondition { name, forms });
    }

    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher {
            filter: self,
            awaiting_outcome: HashSet::default(),
        }
    }

    fn passes(&self, record: &StoredRecord<'_>) -> bool {
        let time = record.time().unwrap_or_default();
        let has_field = |(keys, text): &(&[&str], String)| {
            let found = keys.iter().filter_map(|key| record.root().get(key));
            found
                .flat_map(|value| value.elements().chain([value]))
                .any(|value| value.text().as_deref() == Some(text))
        };
        let has_value = |condition: &ValueCondition| {
            record
                .root()
                .get(key_of!(Decision, values))
                .is_some_and(|all| all.elements().any(|value| condition.matches(value)))
        };
        self.since.as_deref().is_none_or(|since| *time >= *since)
            && self.until.as_deref().is_none_or(|until| *time < *until)
            && self.fields.iter().all(has_field)
            && self.values.iter().all(has_value)
    }
}

impl ValueCondition {
    fn matches(&self, value: Value<'_>) -> bool {
        let text = |key| value.get(key).and_then(Value::text);
        text(key_of!(RecordedValue, name))
            .is_some_and(|name| name == self.name || name.strip_suffix("[*]") == Some(&self.name))
            && self
                .forms
                .iter()
                .any(|(key, form)| text(key).as_deref() == Some(form))
    }
}

/// A filter at work on one chain.
pub(super) struct Matcher<'a> {
    filter: &'a Filter,
    /// Allowed calls that passed, and whose outcome is still to come.
    awaiting_outcome: HashSet<Box<[u8]>>,
}

impl Matcher<'_> {
    pub(super) fn might_match(&self, line: &[u8]) -> bool {
        // The fifth member of an outcome is its call's id.
        let call_id = || {
            line.splitn(6, |byte| *byte == b',')
                .nth(4)?
                .strip_prefix(b"\"call_id\":")
        };
        (!self.awaiting_outcome.is_empty()
            && call_id().is_some_and(|id| self.awaiting_outcome.contains(id)))
            || self
                .filter
                .needles
                .iter()
                .all(|needle| needle.find(line).is_some())
    }

    pub(super) fn matches(&mut self, record: &StoredRecord<'_>) -> bool {
        let call_id = record
            .root()
            .get(key_of!(Decision, call_id))
            .map(|id| id.raw().as_bytes());
        if record.record_type() == Some(RecordType::Outcome)
            && call_id.is_some_and(|id| self.awaiting_outcome.remove(id))
        {
            return true;
        }
        let passes = self.filter.passes(record);
        if passes
            && record.text(key_of!(Decision, decision)).as_deref() == Some(Verdict::Allow.name())
        {
            self.awaiting_outcome.extend(call_id.map(Box::from));
        }
        passes
    }
}
