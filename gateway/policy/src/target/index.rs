//! The index that finds a call's rules without a scan.

use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use mcp_pep_wire::case::fold;

use super::Pattern;

/// Narrows many patterns to the few that might match a name, in time that does not grow with their
/// number. Letter case is ignored here, so the patterns themselves make the final check.
#[derive(Debug)]
pub(crate) struct Index<T> {
    exact: HashMap<String, Vec<T>>,
    /// Patterns with wildcards, found by the longest text that they contain.
    anchors: Option<AhoCorasick>,
    anchored: Vec<Vec<T>>,
    unanchored: Vec<T>,
}

impl<T: Copy> Index<T> {
    pub(crate) fn new<'a>(
        patterns: impl Iterator<Item = (&'a Pattern, T)>,
    ) -> Result<Self, aho_corasick::BuildError> {
        let mut exact: HashMap<String, Vec<T>> = HashMap::default();
        let mut by_anchor: HashMap<&str, Vec<T>> = HashMap::default();
        let mut unanchored = Vec::new();
        for (pattern, entry) in patterns {
            match pattern.anchor() {
                Some(name) if pattern.is_only_anchor() => {
                    exact.entry(name.to_owned()).or_default().push(entry)
                }
                Some(anchor) if !anchor.is_empty() => {
                    by_anchor.entry(anchor).or_default().push(entry)
                }
                _ => unanchored.push(entry),
            }
        }
        let (anchors, anchored): (Vec<_>, Vec<_>) = by_anchor.into_iter().unzip();
        let anchors = if anchors.is_empty() {
            None
        } else {
            Some(AhoCorasick::new(anchors)?)
        };
        Ok(Self {
            exact,
            anchors,
            anchored,
            unanchored,
        })
    }

    pub(crate) fn add_candidates(&self, name: &str, candidates: &mut impl Extend<T>) {
        let name = fold(name);
        if let Some(entries) = self.exact.get(&*name) {
            candidates.extend(entries.iter().copied());
        }
        candidates.extend(self.unanchored.iter().copied());
        let Some(anchors) = &self.anchors else { return };
        let mut found: Vec<_> = anchors
            .find_overlapping_iter(&*name)
            .map(|hit| hit.pattern().as_usize())
            .collect();
        found.sort_unstable();
        found.dedup();
        for anchor in found {
            if let Some(entries) = self.anchored.get(anchor) {
                candidates.extend(entries.iter().copied());
            }
        }
    }
}
