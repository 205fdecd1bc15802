//! The labels and known values that follow from what a result holds.

use std::collections::HashSet;
use std::sync::Arc;

use mcp_pep_wire::json::{self, quoted};

use super::KnownValues;
use super::applied::Applied;
use super::copies::{Block, Copies};
use crate::condition::{Environment, List, Lookup, ResultCopy, ResultScope, SharedReads, Value};
use crate::entry::Entry;
use crate::{Context, KnownSource, Label};

/// The entries whose label depends on the result.
fn label_entries<'a>(
    entries: &'a [Applied<'a>],
) -> impl Iterator<Item = (&'a Applied<'a>, &'a Arc<Label>)> {
    entries
        .iter()
        .filter_map(|applied| match applied.rule.entry()? {
            Entry::Label(label) if applied.rule.when.reads_result() => Some((applied, label)),
            _ => None,
        })
}

/// A label is given if its condition is true of any copy, or is not false of a primary copy.
pub(super) fn labels_of_result(
    entries: &[Applied<'_>],
    context: &Context<'_>,
    copies: &Copies<'_>,
) -> Vec<Arc<Label>> {
    let primary = copies.primary();
    let is_given = |applied: &Applied<'_>| {
        let holds =
            |copy: Option<ResultCopy<'_>>| applied.holds(context, &ResultScope::whole(copy?));
        let mut blocks = copies.blocks.iter().map(Block::copy);
        primary.iter().any(|copy| holds(*copy) != Some(false))
            || blocks.any(|copy| holds(copy) == Some(true))
    };
    let given = label_entries(entries).filter(|(applied, _)| is_given(applied));
    given.map(|(_, label)| label.clone()).collect()
}

/// The labels for text that comes in place of a result, or before it: an error, a log message or
/// a request for sampling.
pub(super) fn labels_of_text(
    entries: &[Applied<'_>],
    context: &Context<'_>,
    text: &str,
) -> Vec<Arc<Label>> {
    let scope = ResultScope::whole(ResultCopy::Text(text));
    let given =
        label_entries(entries).filter(|(applied, _)| applied.holds(context, &scope) != Some(false));
    given.map(|(_, label)| label.clone()).collect()
}

fn known_entries<'a>(
    entries: &'a [Applied<'a>],
) -> impl Iterator<Item = (&'a Applied<'a>, &'a Arc<KnownSource>)> {
    entries
        .iter()
        .filter_map(|applied| match applied.rule.entry()? {
            Entry::Known(source) => Some((applied, source)),
            _ => None,
        })
}

/// The values that the entries trust, in a result as the server sent it.
pub(super) fn known_values(
    entries: &[Applied<'_>],
    context: &Context<'_>,
    copies: &Copies<'_>,
) -> Vec<KnownValues> {
    let mut learned = Vec::new();
    // A tool's error may echo whatever the caller sent.
    if copies.is_error() {
        return learned;
    }
    for (applied, source) in known_entries(entries) {
        let is_trusted = |scope: &ResultScope<'_>| {
            !applied.rule.when.reads_result() || applied.holds(context, scope) == Some(true)
        };
        let values = collect(applied, source, context, copies, is_trusted).values;
        if !values.is_empty() {
            let source = source.clone();
            learned.push(KnownValues { source, values });
        }
    }
    learned
}

/// Leaves only the values that the edited result still has. One that an edit took away would
/// otherwise pass a rule, although the caller may not see it, and could be guessed by trying.
pub(super) fn retain_released(
    learned: &mut Vec<KnownValues>,
    entries: &[Applied<'_>],
    context: &Context<'_>,
    released: &Copies<'_>,
) {
    for known in learned.iter_mut() {
        let entry = known_entries(entries).find(|(_, source)| Arc::ptr_eq(source, &known.source));
        let seen = match entry {
            // The entry's condition has been met, and an edit may have removed what it reads.
            Some((applied, source)) => collect(applied, source, context, released, |_| true).seen,
            None => HashSet::new(),
        };
        known.values.retain(|value| seen.contains(value));
    }
    learned.retain(|known| !known.values.is_empty());
}

fn collect<'a>(
    applied: &Applied<'_>,
    source: &'a KnownSource,
    context: &Context<'_>,
    copies: &Copies<'_>,
    is_trusted: impl Fn(&ResultScope<'_>) -> bool,
) -> Collector<'a> {
    let mut collector = Collector {
        source,
        seen: HashSet::new(),
        values: Vec::new(),
    };
    let mut add_if_trusted = |scope: &ResultScope<'_>| {
        if is_trusted(scope) {
            collector.add_values_in(&applied.env(context, scope));
        }
    };
    for copy in copies.primary().into_iter().flatten() {
        let whole = ResultScope::whole(copy);
        let Some(list) = &source.each else {
            add_if_trusted(&whole);
            continue;
        };
        let shared = SharedReads::new([&applied.rule.when], copy);
        list.visit(&applied.env(context, &whole), &mut |found| {
            for element in elements(&found) {
                add_if_trusted(&ResultScope::of_item(copy, element, &shared));
            }
        });
    }
    collector
}

/// The elements of a list. An object stands for a list of one, since some SDKs send a block for each
/// element.
fn elements<'a>(found: &Lookup<'a>) -> Vec<json::Value<'a>> {
    match found {
        Lookup::Value(Value::List(List::Json(list))) => list.elements().collect(),
        Lookup::Value(Value::Other(object)) => vec![*object],
        _ => Vec::new(),
    }
}

/// The first distinct values from one source.
struct Collector<'a> {
    source: &'a KnownSource,
    seen: HashSet<String>,
    values: Vec<String>,
}

impl Collector<'_> {
    fn add_values_in(&mut self, env: &Environment<'_>) {
        for path in &self.source.values {
            path.visit(env, &mut |found| {
                if let Lookup::Value(value) = found {
                    self.add_value(&value);
                }
            });
        }
    }

    fn add_value(&mut self, value: &Value<'_>) {
        for item in value.each() {
            if self.source.finds.is_empty() {
                self.add(item.as_member());
                continue;
            }
            match item {
                Value::Text(text) => self.add_matches(&text),
                Value::List(_) => self.add_value(&item),
                Value::Other(object) => self.add_members_of(object),
                Value::Number(_) | Value::Bool(_) => {}
            }
        }
    }

    fn add_members_of(&mut self, object: json::Value<'_>) {
        for (_, member) in object.members() {
            self.add_value(&Value::of_json(member));
        }
    }

    fn add_matches(&mut self, text: &str) {
        let mut ranges = Vec::new();
        for matcher in &self.source.finds {
            matcher.find(text, None, &mut ranges);
        }
        for range in ranges {
            self.add(text.get(range).map(quoted));
        }
    }

    fn add(&mut self, member: Option<String>) {
        if let Some(member) = member
            && self.values.len() < KnownValues::MAX
            && self.seen.insert(member.clone())
        {
            self.values.push(member);
        }
    }
}
