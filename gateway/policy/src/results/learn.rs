//! The labels and known values that follow from what a result holds.

use std::collections::HashSet;
use std::sync::Arc;

use mcp_pep_wire::json::{self, quoted};

use super::KnownValues;
use super::applied::Applied;
use super::copies::{Block, Copies};
use crate::condition::{List, Lookup, ResultCopy, ResultScope, Value};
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

fn scope(copy: ResultCopy<'_>) -> ResultScope<'_> {
    ResultScope { copy, item: None }
}

/// A label is given if its condition is true of any copy, or is not false of the copies that speak
/// for the result.
pub(super) fn labels_of_result(
    entries: &[Applied<'_>],
    context: &Context<'_>,
    copies: &Copies<'_>,
) -> Vec<Arc<Label>> {
    let primary = copies.primary();
    let is_given = |applied: &Applied<'_>| {
        let holds = |copy: Option<ResultCopy<'_>>| applied.holds(context, &scope(copy?));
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
    let scope = scope(ResultCopy::Text(text));
    let given =
        label_entries(entries).filter(|(applied, _)| applied.holds(context, &scope) != Some(false));
    given.map(|(_, label)| label.clone()).collect()
}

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
    for applied in entries {
        let Some(Entry::Known(source)) = applied.rule.entry() else {
            continue;
        };
        let mut collector = Collector {
            source,
            seen: HashSet::new(),
            values: Vec::new(),
        };
        for copy in copies.primary().into_iter().flatten() {
            let whole = scope(copy);
            let Some(list) = &source.each else {
                collector.add_if_trusted(applied, context, &whole);
                continue;
            };
            list.visit(&applied.env(context, &whole), &mut |found| {
                for element in elements(&found) {
                    let item = Some(element);
                    collector.add_if_trusted(applied, context, &ResultScope { copy, item });
                }
            });
        }
        if !collector.values.is_empty() {
            learned.push(KnownValues {
                source: source.clone(),
                values: collector.values,
            });
        }
    }
    learned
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
    fn add_if_trusted(
        &mut self,
        applied: &Applied<'_>,
        context: &Context<'_>,
        scope: &ResultScope<'_>,
    ) {
        if applied.rule.when.reads_result() && applied.holds(context, scope) != Some(true) {
            return;
        }
        for path in &self.source.values {
            path.visit(&applied.env(context, scope), &mut |found| {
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
