//! The names of the labels and sets by which one server's policy takes part in the history.

use std::collections::BTreeSet;

use crate::config::ServerConfig;

#[derive(Default)]
pub(super) struct HistoryNames {
    pub(super) labels_given: BTreeSet<String>,
    pub(super) sets_added_to: BTreeSet<String>,
    /// The sets that it reads or adds to.
    pub(super) sets_used: BTreeSet<String>,
}

impl HistoryNames {
    pub(super) fn of(server: &ServerConfig) -> Self {
        let policy = server.policy();
        let sets_added_to: BTreeSet<_> = policy
            .known_sources()
            .map(|source| source.name.clone())
            .collect();
        let reads = policy.history_reads().iter().filter(|read| !read.is_label);
        Self {
            labels_given: policy.labels().map(|label| label.name.clone()).collect(),
            sets_used: reads
                .map(|read| read.name.clone())
                .chain(sets_added_to.clone())
                .collect(),
            sets_added_to,
        }
    }
}
