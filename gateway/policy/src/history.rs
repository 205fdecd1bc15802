//! What a person's agents have been exposed to, as far as one decision reads it. The history itself
//! lives in the gateway's store.

use std::collections::{BTreeMap, BTreeSet};

/// The most known values that one call may ask about. A test of any further value is unknown.
pub(crate) const MAX_LOOKUPS: usize = 1000;

/// A value, and the name of the set of known values in which a rule looks for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SetMember {
    pub set: String,
    /// The value as canonical JSON, so that `5` and `"5"` differ.
    pub value: String,
}

/// What must be read from the store before a call can be decided.
#[derive(Clone, Debug, Default)]
pub struct HistoryQuery {
    pub reads_labels: bool,
    pub members: BTreeSet<SetMember>,
}

impl HistoryQuery {
    pub fn is_empty(&self) -> bool {
        !self.reads_labels && self.members.is_empty()
    }
}

/// The answer to a [`HistoryQuery`]. A test of anything that it lacks is unknown.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub labels: Option<Vec<String>>,
    /// Whether each value is in its set.
    pub members: BTreeMap<SetMember, bool>,
    pub(crate) is_deferred: bool,
}

static NOT_READ: History = History::empty(false);
static DEFERRED: History = History::empty(true);

impl History {
    const fn empty(is_deferred: bool) -> Self {
        Self {
            labels: None,
            members: BTreeMap::new(),
            is_deferred,
        }
    }

    pub fn new(labels: Option<Vec<String>>, members: BTreeMap<SetMember, bool>) -> Self {
        Self {
            labels,
            members,
            is_deferred: false,
        }
    }

    /// Adds the labels and values of another answer to the same query.
    pub fn include(&mut self, other: Self) {
        if let (Some(ours), Some(theirs)) = (&mut self.labels, other.labels) {
            ours.extend(theirs);
            ours.sort();
            ours.dedup();
        }
        for (member, is_known) in other.members {
            *self.members.entry(member).or_default() |= is_known;
        }
    }

    /// No history at all, so that a rule which reads it refuses.
    pub fn not_read() -> &'static Self {
        &NOT_READ
    }

    /// The history for filtering a list. Each test of it counts in the caller's favour, since the
    /// call itself is decided later, by the history at that time.
    pub fn deferred() -> &'static Self {
        &DEFERRED
    }
}
