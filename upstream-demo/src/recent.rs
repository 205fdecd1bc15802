//! A bounded store for the demo's records.

use std::collections::VecDeque;

const CAPACITY: usize = 1000;

/// The latest records of one kind. The oldest makes room, so that a demo can run for ever.
pub(crate) struct Recent<T> {
    id_prefix: &'static str,
    added: u64,
    records: VecDeque<T>,
}

impl<T: Clone> Recent<T> {
    pub(crate) fn new(id_prefix: &'static str) -> Self {
        Self {
            id_prefix,
            added: 0,
            records: VecDeque::new(),
        }
    }

    /// Stores the record that `build` makes from a new id.
    pub(crate) fn add(&mut self, build: impl FnOnce(String) -> T) -> T {
        self.added += 1;
        let record = build(format!("{}-{}", self.id_prefix, self.added));
        if self.records.len() == CAPACITY {
            self.records.pop_front();
        }
        self.records.push_back(record.clone());
        record
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.records.iter()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.records.iter_mut()
    }
}
