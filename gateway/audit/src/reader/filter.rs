//! Which records a search returns.

use foldhash::HashSet;
use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::{Value, quoted};
use memchr::memmem::Finder;

use super::{Period, StoredRecord};
use crate::format::leading_call_id;
use crate::record::{Decision, RecordType, RecordedValue, Verdict, key_of};

/// A value's name that starts with one of these is a path. Any other is an argument's name.
const PATH_PREFIXES: [&str; 4] = ["args.", "args[", "claims.", "claims["];

/// The conditions of a search. A record passes if it meets all of them, and so does the outcome of
/// a decision that passed.
#[derive(Default)]
pub struct Filter {
    period: Period,
    members: Vec<MemberCondition>,
    values: Vec<ValueCondition>,
    /// Texts that every passing line contains. A line that lacks one is not even parsed.
    needles: Vec<Finder<'static>>,
}

impl Filter {
    /// Returns a filter for the records from `since` on, and before `until`.
    pub fn between(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self {
            period: Period::new(since, until),
            ..Self::default()
        }
    }

    /// Requires that the member under one of `keys` is `text`, or is a list that contains it.
    pub fn require(&mut self, keys: &'static [&'static str], text: &str) {
        self.add_needle(&quoted(text));
        self.members.push(MemberCondition {
            keys,
            texts: vec![text.to_owned()],
        });
    }

    /// As [`Self::require`], for the pseudonym of `value` under any secret.
    pub fn require_pseudonym(
        &mut self,
        members: &'static [&'static str],
        value: &str,
        keys: &Keys,
    ) {
        let texts = keys.all_pseudonyms(value);
        if let [only] = texts.as_slice() {
            self.add_needle(&quoted(only));
        }
        self.members.push(MemberCondition {
            keys: members,
            texts,
        });
    }

    /// Requires a recorded value, whether it is stored in clear or as a pseudonym. `name` is an
    /// argument, or a path that starts with `args.` or `claims.`.
    pub fn require_value(&mut self, name: &str, value: &str, keys: &Keys) {
        let is_path = PATH_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let name = if is_path {
            name.to_owned()
        } else {
            format!("args.{name}")
        };
        // A number is recorded in one canonical spelling, which may not be the one typed.
        let mut spellings = vec![value.to_owned()];
        if let Some(number) = Decimal::parse(&value.replace('_', "")) {
            spellings.push(number.to_string());
        }
        let pseudonyms = spellings
            .iter()
            .flat_map(|text| keys.all_pseudonyms(text))
            .collect();
        // The needle has no closing quote, since the stored name may go on with `[*]`.
        self.add_needle(quoted(&name).trim_end_matches('"'));
        self.values.push(ValueCondition {
            name,
            spellings,
            pseudonyms,
        });
    }

    fn add_needle(&mut self, text: &str) {
        self.needles.push(Finder::new(text).into_owned());
    }

    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher {
            filter: self,
            awaiting_outcome: HashSet::default(),
        }
    }

    fn passes(&self, record: &StoredRecord<'_>) -> bool {
        let root = record.root();
        self.period.contains(&record.time().unwrap_or_default())
            && self
                .members
                .iter()
                .all(|condition| condition.is_met_by(root))
            && self
                .values
                .iter()
                .all(|condition| condition.is_met_by(root))
    }
}

/// A condition on a record's own members. See [`Filter::require`].
struct MemberCondition {
    keys: &'static [&'static str],
    /// The member may be any of these.
    texts: Vec<String>,
}

impl MemberCondition {
    fn is_met_by(&self, record: Value<'_>) -> bool {
        let is_the_text = |value: Value<'_>| {
            value
                .text()
                .is_some_and(|text| self.texts.iter().any(|wanted| *wanted == text))
        };
        for key in self.keys {
            if let Some(member) = record.get(key)
                && (is_the_text(member) || member.elements().any(is_the_text))
            {
                return true;
            }
        }
        false
    }
}

/// A condition on a decision's `values`. See [`Filter::require_value`].
struct ValueCondition {
    name: String,
    spellings: Vec<String>,
    /// The pseudonyms of each spelling, under every secret.
    pseudonyms: Vec<String>,
}

impl ValueCondition {
    fn is_met_by(&self, record: Value<'_>) -> bool {
        let Some(values) = record.get(key_of!(Decision, values)) else {
            return false;
        };
        values.elements().any(|value| self.matches(value))
    }

    /// `value` is a stored [`RecordedValue`].
    fn matches(&self, value: Value<'_>) -> bool {
        let Some(name) = value
            .get(key_of!(RecordedValue, name))
            .and_then(Value::text)
        else {
            return false;
        };
        if name != self.name && name.strip_suffix("[*]") != Some(&self.name) {
            return false;
        }
        let is_one_of = |key: &str, candidates: &[String]| {
            let stored = value.get(key).and_then(Value::text);
            stored.is_some_and(|stored| candidates.iter().any(|candidate| *candidate == stored))
        };
        is_one_of(key_of!(RecordedValue, pseudonym), &self.pseudonyms)
            || is_one_of(key_of!(RecordedValue, clear), &self.spellings)
    }
}

/// A filter with the state that it needs while it goes through one chain.
pub(super) struct Matcher<'a> {
    filter: &'a Filter,
    /// The ids, as JSON, of the allowed calls that passed and whose outcome is still to come.
    awaiting_outcome: HashSet<Box<[u8]>>,
}

impl Matcher<'_> {
    /// A quick test of an unparsed line. If it returns false, the line does not match.
    pub(super) fn might_match(&self, line: &[u8]) -> bool {
        if !self.awaiting_outcome.is_empty()
            && let Some(call_id) = leading_call_id(line)
            && self.awaiting_outcome.contains(call_id)
        {
            return true;
        }
        let needles = &self.filter.needles;
        needles.iter().all(|needle| needle.find(line).is_some())
    }

    pub(super) fn matches(&mut self, record: &StoredRecord<'_>) -> bool {
        let Some(call_id) = record.root().get(key_of!(Decision, call_id)) else {
            return self.filter.passes(record);
        };
        let call_id = call_id.raw().as_bytes();
        let is_outcome = record.record_type() == Some(RecordType::Outcome);
        if is_outcome && self.awaiting_outcome.remove(call_id) {
            return true;
        }
        if !self.filter.passes(record) {
            return false;
        }
        let verdict = record.text(key_of!(Decision, decision));
        if verdict.as_deref() == Some(Verdict::Allow.name()) {
            self.awaiting_outcome.insert(call_id.into());
        }
        true
    }
}
