//! The limit on comparing each of many values with another part of the input.
//!
//! `item.id: { in: { ref: result.ids } }` takes as long as the rows times the ids, and whoever
//! writes the result or the call chooses both.

use std::cell::Cell;

use super::{List, Lookup, Value};

const MAX_COMPARISONS: usize = 10_000_000;
/// Reading this many bytes counts as one comparison.
const BYTES_PER_COMPARISON: usize = 64;

/// What a value must be, for a test that has run out of comparisons.
pub(super) const FEWER_VALUES: &str = "one of fewer values";

/// The comparisons that tests with a `ref` have made.
#[derive(Debug, Default)]
pub(crate) struct ComparisonBudget {
    spent: Cell<usize>,
}

impl ComparisonBudget {
    pub(super) fn spend(&self, comparisons: usize) {
        self.spent.set(self.spent.get().saturating_add(comparisons));
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.spent.get() > MAX_COMPARISONS
    }
}

/// How many comparisons a value's size adds to each test that reads it.
pub(super) fn cost_of(found: &Lookup<'_>) -> usize {
    match found {
        Lookup::Value(Value::Text(text)) => text.len() / BYTES_PER_COMPARISON,
        Lookup::Value(Value::List(List::Json(list))) => {
            list.elements().count() + list.raw().len() / BYTES_PER_COMPARISON
        }
        Lookup::Value(Value::List(List::Texts(texts))) => texts.len(),
        _ => 0,
    }
}
