//! What is kept of a call, so that its result is judged by it, however and wherever that comes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{Depth, Document, ObjectWriter, Value, quoted};

use crate::condition::{Condition, Root};
use crate::entry::Entry;
use crate::rule::Rule;
use crate::{Context, Kind, Label, Path, Policy, Selection, Target, Uri};

/// Among the names of kept arguments, this stands for all of them.
const ALL_ARGUMENTS: &str = "";

#[derive(Debug)]
enum OwnedTarget {
    Named(Kind, String),
    Resource(Box<Uri>),
}

/// A call's target, and as much of the rest as the entries about it will read.
#[derive(Debug)]
pub struct CallSummary {
    target: OwnedTarget,
    pub(super) arguments: Option<Document<'static>>,
    kept_arguments: Vec<String>,
    /// For each entry whose `when` reads only the call: its id, and whether it applies.
    decided: Vec<(u64, bool)>,
    pub made_at: Timestamp,
    /// The labels that the call gives whatever its result.
    pub labels: Vec<Arc<Label>>,
    /// Whether any entry must read what comes back.
    pub needs_reading: bool,
    /// Whether any such entry would not apply to every call of this kind.
    pub has_own_entries: bool,
}

impl Selection<'_> {
    /// Summarises the call, if the policy has any entry about results.
    pub fn summarize(&self, context: &Context<'_>) -> Option<CallSummary> {
        if !self.policy.judges_results() {
            return None;
        }
        let mut summary = CallSummary {
            target: match self.target {
                Target::Resource(uri) => OwnedTarget::Resource(Box::new(uri.clone())),
                named => OwnedTarget::Named(named.kind(), named.name().to_owned()),
            },
            arguments: None,
            kept_arguments: Vec::new(),
            decided: Vec::new(),
            made_at: context.now,
            labels: Vec::new(),
            needs_reading: false,
            has_own_entries: false,
        };
        for found in self
            .policy
            .select_entries(self.target, self.arguments)
            .matches
        {
            let rule = found.rule;
            if is_decided_by_call(rule) {
                let truth = rule.evaluate(context, &found.arguments);
                let applies = if rule.favours_caller() {
                    truth.is_true
                } else {
                    !truth.is_false
                };
                summary.decided.push((id_of(rule), applies));
                if !applies {
                    continue;
                }
            }
            if let Some(label) = label_of_call(rule) {
                summary.labels.push(label.clone());
                continue;
            }
            summary.needs_reading = true;
            summary.has_own_entries |= found.pattern.text != "*" || has_condition(rule);
            summary
                .kept_arguments
                .extend(arguments_read_by(rule).map(str::to_owned));
        }
        summary.has_own_entries |= !summary.kept_arguments.is_empty();
        summary.arguments = summary.kept_part_of(self.arguments);
        Some(summary)
    }
}

impl Policy {
    /// Reads back what [`CallSummary::to_json`] wrote, perhaps under another policy.
    pub fn restore_summary(&self, json: &[u8]) -> Option<CallSummary> {
        let document = Document::parse(json, Depth::whole(Depth::MAX)).ok()?;
        let root = document.root();
        let (kind, name) = Kind::ALL
            .into_iter()
            .find_map(|kind| Some((kind, root.get(kind.noun())?.text()?)))?;
        let list = |key| root.get(key).into_iter().flat_map(Value::elements);
        let mut summary = CallSummary {
            target: match kind {
                Kind::Resource => OwnedTarget::Resource(Box::new(Uri::parse(&name).ok()?)),
                _ => OwnedTarget::Named(kind, name.into_owned()),
            },
            arguments: root
                .get("args")
                .and_then(|arguments| parse(arguments.raw())),
            kept_arguments: list("kept")
                .filter_map(Value::text)
                .map(String::from)
                .collect(),
            decided: Vec::new(),
            made_at: Timestamp::from_second(root.get("at")?.raw().parse().ok()?).ok()?,
            labels: Vec::new(),
            needs_reading: true,
            has_own_entries: false,
        };
        for (key, applies) in [("applies", true), ("exempt", false)] {
            for id in list(key) {
                summary.decided.push((id.raw().parse().ok()?, applies));
            }
        }
        let selection = self.select_entries(summary.target(), None);
        let rules = selection.matches.iter().map(|found| found.rule);
        let labels = rules
            .filter(|rule| summary.may_apply(rule))
            .filter_map(label_of_call);
        summary.labels = labels.cloned().collect();
        Some(summary)
    }
}

impl CallSummary {
    /// The summary in at most `max_bytes`. The arguments are left out where they do not fit, and a
    /// condition on them is then unknown.
    pub fn to_json(&self, max_bytes: usize) -> Option<String> {
        let mut json = ObjectWriter::default();
        json.text(self.target().kind().noun(), self.target().name())
            .number("at", self.made_at.as_second());
        for (key, wanted) in [("applies", true), ("exempt", false)] {
            let ids = self
                .decided
                .iter()
                .filter(|(_, applies)| *applies == wanted);
            let ids: Vec<_> = ids.map(|(id, _)| id.to_string()).collect();
            if !ids.is_empty() {
                json.json(key, &format!("[{}]", ids.join(",")));
            }
        }
        let without_arguments = json.finish();
        if !self.kept_arguments.is_empty() {
            json.texts("kept", &self.kept_arguments);
        }
        if let Some(arguments) = &self.arguments {
            json.json("args", arguments.text());
        }
        [json.finish(), without_arguments]
            .into_iter()
            .find(|json| json.len() <= max_bytes)
    }

    pub fn target(&self) -> Target<'_> {
        match &self.target {
            OwnedTarget::Resource(uri) => Target::Resource(uri),
            OwnedTarget::Named(Kind::Tool, name) => Target::Tool(name),
            OwnedTarget::Named(Kind::Prompt, name) => Target::Prompt(name),
            OwnedTarget::Named(_, name) => Target::Method(name),
        }
    }

    /// The JSON of as many of the call's arguments as were kept.
    pub fn arguments_json(&self) -> Option<&str> {
        self.arguments.as_ref().map(Document::text)
    }

    /// False if the call itself rules the entry out. An entry that came with a later policy was
    /// never asked, so it may take away, but may not add trust.
    pub(super) fn may_apply(&self, rule: &Rule) -> bool {
        if !is_decided_by_call(rule) {
            return true;
        }
        let id = id_of(rule);
        self.decided.contains(&(id, true))
            || !(self.decided.contains(&(id, false)) || rule.favours_caller())
    }

    pub(super) fn has_arguments_for(&self, rule: &Rule) -> bool {
        arguments_read_by(rule).all(|name| self.kept_arguments.iter().any(|kept| kept == name))
    }

    /// The kept arguments, with the keys beside them that would make a test of them unknown.
    fn kept_part_of(&self, arguments: Option<Value<'_>>) -> Option<Document<'static>> {
        if self.kept_arguments.is_empty() {
            return None;
        }
        let is_kept = |key: &str| {
            let mut kept = self.kept_arguments.iter();
            key == "__proto__"
                || kept.any(|name| name == ALL_ARGUMENTS || eq_ignore_case(name, key))
        };
        let members: Vec<_> = arguments?
            .members()
            .filter(|(key, _)| is_kept(key))
            .map(|(key, value)| format!("{}:{}", quoted(&key), value.raw()))
            .collect();
        parse(&format!("{{{}}}", members.join(",")))
    }
}

fn parse(json: &str) -> Option<Document<'static>> {
    let document = Document::parse(json.as_bytes(), Depth::whole(Depth::MAX));
    document.ok().map(Document::into_owned)
}

/// The arguments that an entry reads when the result comes. An authorizer is sent all of them.
fn arguments_read_by(rule: &Rule) -> impl Iterator<Item = &str> {
    let has_authorizer =
        matches!(rule.entry(), Some(Entry::Result(entry)) if entry.external_check.is_some());
    let named = rule.reads.iter().filter_map(name_of_argument);
    named.chain(has_authorizer.then_some(ALL_ARGUMENTS))
}

fn name_of_argument(path: &Path) -> Option<&str> {
    (path.root == Root::Arguments).then(|| path.argument().unwrap_or(ALL_ARGUMENTS))
}

fn has_condition(rule: &Rule) -> bool {
    !matches!(&rule.when, Condition::AllOf(parts) if parts.is_empty())
}

fn is_decided_by_call(rule: &Rule) -> bool {
    has_condition(rule) && !rule.when.reads_result()
}

/// The entry's label, if the result has no say in it.
fn label_of_call(rule: &Rule) -> Option<&Arc<Label>> {
    match rule.entry()? {
        Entry::Label(label) if !rule.when.reads_result() => Some(label),
        _ => None,
    }
}

/// Names an entry and its condition. Once either changes, an earlier call's decision on it is void.
fn id_of(rule: &Rule) -> u64 {
    let mut hasher = DefaultHasher::new();
    (rule.effect_name(), &rule.name, rule.when.to_string()).hash(&mut hasher);
    hasher.finish()
}
