//! What a condition reads alike for every element of a list in a result.

use std::cell::OnceCell;

use super::{Condition, Lookup, Path, ResultCopy, Root, Test, Truth, Value};

/// The parts of some conditions that do not read `item`. Each is worked out once for a copy of a
/// result, since doing so for each element would take quadratic time.
#[derive(Debug, Default)]
pub(crate) struct SharedReads<'a> {
    /// The `result.` paths that tests of `item` compare it with.
    values: Vec<(&'a Path, Lookup<'a>)>,
    /// The tests that do not read `item`. A verdict of `None` is unknown.
    verdicts: Vec<(&'a Test, OnceCell<Option<bool>>)>,
}

impl<'a> SharedReads<'a> {
    pub(crate) fn new(
        conditions: impl IntoIterator<Item = &'a Condition>,
        copy: ResultCopy<'a>,
    ) -> Self {
        let mut shared = Self::default();
        for condition in conditions {
            condition.visit_tests(&mut |test| shared.add(test, copy));
        }
        shared
    }

    fn add(&mut self, test: &'a Test, copy: ResultCopy<'a>) {
        if test.paths().all(|path| path.root != Root::Item) {
            self.verdicts.push((test, OnceCell::new()));
            return;
        }
        for path in test.paths() {
            if path.root == Root::Result && !path.has_each() {
                path.visit_result(Some(copy), &mut |found| self.values.push((path, found)));
            }
        }
    }

    pub(super) fn value_of(&self, path: &Path) -> Option<Lookup<'_>> {
        let (_, found) = self.values.iter().find(|(known, _)| *known == path)?;
        Some(match found {
            // A clone would copy a text that had escapes.
            Lookup::Value(Value::Text(text)) => Lookup::Value(Value::text(text)),
            _ => found.clone(),
        })
    }

    /// The verdict of `test`. If it does not read `item`, only the first call runs `evaluate`.
    pub(super) fn verdict_of<'t>(
        &self,
        test: &'t Test,
        evaluate: impl FnOnce() -> Truth<'t>,
    ) -> Truth<'t> {
        let mut verdicts = self.verdicts.iter();
        let Some((_, verdict)) = verdicts.find(|(known, _)| std::ptr::eq(*known, test)) else {
            return evaluate();
        };
        match verdict.get_or_init(|| evaluate().to_option()) {
            Some(holds) => Truth::from(*holds),
            None => Truth::unknown(&test.path, "readable"),
        }
    }
}
