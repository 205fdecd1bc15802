//! Counts by name, of which only the largest matter.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

use super::Counts;

/// The most names that are counted. Callers choose tools' names, so there must be a bound.
const MAX_NAMES: usize = 1024;

pub(super) struct Ranking<Name> {
    counts: HashMap<Name, Counts>,
    /// This is false once names have been dropped. A name that came back then has too low a count.
    is_exact: bool,
}

/// The names with the most calls, the busiest first.
pub struct Busiest<Name> {
    pub names: Vec<(Name, Counts)>,
    /// If this is false, there were too many names to follow, and the counts are lower bounds.
    pub is_exact: bool,
}

impl<Name> Default for Ranking<Name> {
    fn default() -> Self {
        Self {
            counts: HashMap::default(),
            is_exact: true,
        }
    }
}

impl<Name: Clone + Hash + Ord> Ranking<Name> {
    pub(super) fn add(&mut self, name: Name, counts: Counts) {
        self.counts.entry(name).or_default().add(counts);
        if self.counts.len() > MAX_NAMES {
            let kept = largest(self.counts.drain().collect(), MAX_NAMES / 2);
            self.counts.extend(kept);
            self.is_exact = false;
        }
    }

    /// Returns the `limit` busiest names of all `rankings` together.
    pub(super) fn busiest<'a>(
        rankings: impl Iterator<Item = &'a Self>,
        limit: usize,
    ) -> Busiest<Name>
    where
        Name: 'a,
    {
        let mut sums: HashMap<Name, Counts> = HashMap::default();
        let mut is_exact = true;
        for ranking in rankings {
            is_exact &= ranking.is_exact;
            for (name, counts) in &ranking.counts {
                sums.entry(name.clone()).or_default().add(*counts);
            }
        }
        Busiest {
            names: largest(sums.into_iter().collect(), limit),
            is_exact,
        }
    }
}

fn largest<Name: Ord>(mut names: Vec<(Name, Counts)>, limit: usize) -> Vec<(Name, Counts)> {
    names.sort_unstable_by(|(left_name, left), (right_name, right)| {
        (Reverse(left.calls), left_name).cmp(&(Reverse(right.calls), right_name))
    });
    names.truncate(limit);
    names
}
