//! How the live and the shadow policy differ on one result.

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_audit::record::{Outcome, ResultAct};

/// How often a policy did each kind of thing. Entries' names are left out, so that to rename or
/// split an entry is no difference.
type Counts = BTreeMap<String, u64>;

/// The texts name no count, so that calls which differ in the same way share a row.
pub(super) struct ResultDifference {
    pub(super) live: String,
    pub(super) shadow: String,
    /// The shadow policy's entries that did what the live one did not.
    pub(super) shadow_entries: String,
}

impl ResultDifference {
    /// Returns `None` if both policies did the same things equally often.
    pub(super) fn of(outcome: &Outcome) -> Option<Self> {
        let shadow_acts = outcome.shadow_results.as_deref().unwrap_or_default();
        let live = counts(outcome.results.as_deref().unwrap_or_default());
        let shadow = counts(shadow_acts);
        if live == shadow {
            return None;
        }
        let mut entries = BTreeSet::new();
        for act in shadow_acts {
            let kind = act.kind();
            if live.get(&kind) != shadow.get(&kind) {
                entries.insert(act.entry.as_str());
            }
        }
        let mut shadow_kinds = Vec::new();
        for (kind, count) in &shadow {
            shadow_kinds.push(match live.get(kind) {
                Some(live_count) if count > live_count => format!("{kind} (more)"),
                Some(live_count) if count < live_count => format!("{kind} (fewer)"),
                _ => kind.clone(),
            });
        }
        Some(Self {
            live: describe(&Vec::from_iter(live.into_keys())),
            shadow: describe(&shadow_kinds),
            shadow_entries: Vec::from_iter(entries).join(", "),
        })
    }
}

fn counts(acts: &[ResultAct]) -> Counts {
    let mut counts = Counts::new();
    for act in acts {
        let total = counts.entry(act.kind()).or_default();
        *total = total.saturating_add(act.count);
    }
    counts
}

fn describe(kinds: &[String]) -> String {
    if kinds.is_empty() {
        "result: unchanged".to_owned()
    } else {
        format!("result: {}", kinds.join(", "))
    }
}
