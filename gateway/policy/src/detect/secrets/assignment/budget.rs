//! Bounds how often the search for assignments reads the same bytes.

use std::cell::Cell;
use std::ops::Range;

use crate::detect::secrets::randomness::JUDGED_LENGTH;

/// How many bytes of values may be judged for each byte that the search passes.
const READS_PER_BYTE: usize = 2;
/// How far the judging may run ahead of that rate.
const MAX_EXCESS: usize = 8 * JUDGED_LENGTH;

/// A value that is no secret may hold further names, whose values are then judged too. Real text
/// has few such values in a row. Text that is crafted to be slow has nothing else.
#[derive(Default)]
pub(in crate::detect::secrets) struct ReadingBudget {
    last_start: Cell<usize>,
    excess: Cell<usize>,
}

impl ReadingBudget {
    /// Counts a value that is about to be judged, and returns whether the budget covers it.
    pub(super) fn spend(&self, value: &Range<usize>) -> bool {
        let passed = value
            .start
            .saturating_sub(self.last_start.replace(value.start));
        let earned = passed.saturating_mul(READS_PER_BYTE);
        self.excess
            .set(self.excess.get().saturating_sub(earned) + value.len());
        self.excess.get() <= MAX_EXCESS
    }
}
