//! Which of a policy's rules the records show to be used, tried in vain, or not used at all.

use std::collections::BTreeSet;

use mcp_pep_policy::{Kind, Policy, RefusalReason, Unused, UnusedRules};

use super::line::{Line, Observed};

/// What the records so far say of one server's rules. Its size depends only on the policy.
pub struct RuleUsage {
    /// The rules and grants that have decided no call.
    unused: UnusedRules,
    /// The same, except that a call which was refused for not meeting an allow also counts as a use.
    untried: UnusedRules,
}

/// The rules and grants that decided no call, each in one of the two lists.
pub(super) struct IdleRules {
    /// Callers were refused for not meeting these, so they may be too narrow.
    pub(super) unmet: Vec<Unused>,
    pub(super) unused: Vec<Unused>,
}

impl RuleUsage {
    pub fn of(policy: &Policy) -> Self {
        Self {
            unused: UnusedRules::of(policy),
            untried: UnusedRules::of(policy),
        }
    }

    /// Takes a decision or a summary of refusals into account.
    pub(super) fn add(&mut self, line: &Line<'_>, observed: Option<&Observed<'_>>) {
        // A rate limit may have the name of a rule.
        if !line.is_allowed() && line.reason != RefusalReason::RateLimited.name() {
            self.mark_restricted(&line.rule);
        }
        for rule in line.approval_rules() {
            self.mark_restricted(&rule);
        }
        let granting = match observed {
            Some(observed) if observed.is_stopped() => {
                self.mark_restricted(&observed.rule);
                Some(&observed.granted_by)
            }
            Some(observed) => Some(&observed.rule),
            None if line.is_allowed() => Some(&line.rule),
            None => None,
        };
        let Some((kind, name)) = line.target() else {
            return;
        };
        if let Some(rule) = granting {
            self.mark_granted(rule, kind, name);
        }
        for rule in line.unmet_allows() {
            self.untried.mark_granted(&rule, kind, name);
        }
    }

    pub(super) fn into_idle_rules(self) -> IdleRules {
        let untried = self.untried.into_list();
        let untried: BTreeSet<_> = untried
            .iter()
            .map(|entry| (&entry.rule, &entry.target))
            .collect();
        let is_unmet = |entry: &Unused| !untried.contains(&(&entry.rule, &entry.target));
        let (unmet, unused) = self.unused.into_list().into_iter().partition(is_unmet);
        IdleRules { unmet, unused }
    }

    fn mark_restricted(&mut self, rule: &str) {
        self.unused.mark_restricted(rule);
        self.untried.mark_restricted(rule);
    }

    fn mark_granted(&mut self, rule: &str, kind: Kind, name: &str) {
        self.unused.mark_granted(rule, kind, name);
        self.untried.mark_granted(rule, kind, name);
    }
}
