//! A compiled policy.

use std::sync::Arc;

use crate::entry::{Entry, KnownSource, Label};
use crate::pins::Pins;
use crate::rule::Rule;
use crate::target::{Index, Pattern};
use crate::yaml::Problem;
use crate::{Approval, AuthorizerUse, Budget, Path, RateLimit, Scope};

/// One server's rules, from all of its policy files.
#[derive(Debug, Default)]
pub struct Policy {
    /// The rules, sorted by name so that their order in the files cannot matter.
    pub(crate) rules: Vec<Rule>,
    /// For each [`Kind`](crate::Kind), an index to the positions of a rule and of one of its
    /// patterns.
    pub(crate) indexes: Vec<Index<(u32, u32)>>,
    /// The entries of `results`, `labels` and `known`, sorted and indexed as the rules are.
    pub(crate) entries: Vec<Rule>,
    pub(crate) entry_indexes: Vec<Index<(u32, u32)>>,
    /// Each place at which a condition names a label or a set of known values.
    pub(crate) history_reads: Vec<HistoryRead>,
    pub(crate) reads_history: bool,
    pub(crate) lets_user_approve: bool,
    pub(crate) authorizer_uses: Vec<AuthorizerUse>,
    pub(crate) implications: Vec<(Scope, Vec<Scope>)>,
    pub(crate) list_only_granted: bool,
    pub(crate) rate_limits: Vec<RateLimit>,
    pub(crate) budgets: Vec<Arc<Budget>>,
    pub(crate) exposures: Vec<(Path, Exposure)>,
    pub(crate) pins: Option<Arc<Pins>>,
}

impl Policy {
    /// Every pattern of every rule.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = (&Rule, &Pattern)> {
        self.rules
            .iter()
            .flat_map(|rule| rule.targets.iter().map(move |pattern| (rule, pattern)))
    }

    /// Whether the policy has any entry under `results`, `labels` or `known`.
    #[inline]
    pub fn judges_results(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Whether any condition reads labels or known values.
    #[inline]
    pub fn reads_history(&self) -> bool {
        self.reads_history
    }

    pub fn history_reads(&self) -> &[HistoryRead] {
        &self.history_reads
    }

    /// Each place at which the policy names an authorizer.
    pub fn authorizer_uses(&self) -> &[AuthorizerUse] {
        &self.authorizer_uses
    }

    /// The labels that the policy gives.
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.entries.iter().filter_map(|rule| match rule.entry()? {
            Entry::Label(label) => Some(&**label),
            _ => None,
        })
    }

    /// The sources from which the policy adds to sets of known values.
    pub fn known_sources(&self) -> impl Iterator<Item = &KnownSource> {
        let in_use = self.entries.iter().filter(|rule| !rule.targets.is_empty());
        in_use.filter_map(|rule| match rule.entry()? {
            Entry::Known(source) => Some(&**source),
            _ => None,
        })
    }

    /// Stops the baseline's `known` entries from trusting this server's results.
    pub fn ignore_baseline_sources(&mut self) {
        for rule in &mut self.entries {
            if matches!(rule.entry(), Some(Entry::Known(source)) if source.is_in_baseline) {
                rule.targets.clear();
            }
        }
    }

    pub fn rule_count(&self) -> usize {
        self.rules.iter().filter(|rule| rule.is_plain()).count()
    }

    pub fn approvals(&self) -> impl Iterator<Item = &Arc<Approval>> {
        self.rules.iter().filter_map(Rule::approval)
    }

    /// The `require_approval` rule of this name.
    pub fn approval(&self, name: &str) -> Option<&Arc<Approval>> {
        let first = self.rules.partition_point(|rule| rule.name.as_str() < name);
        let from_name = self.rules.iter().skip(first);
        from_name
            .take_while(|rule| rule.name == name)
            .find_map(Rule::approval)
    }

    /// Whether any rule lets the user that a call is made for approve it.
    #[inline]
    pub fn lets_user_approve(&self) -> bool {
        self.lets_user_approve
    }

    pub fn pins(&self) -> Option<&Arc<Pins>> {
        self.pins.as_ref()
    }

    pub fn budgets(&self) -> &[Arc<Budget>] {
        &self.budgets
    }

    pub fn rate_limits(&self) -> &[RateLimit] {
        &self.rate_limits
    }

    /// Every scope that some rule asks for, sorted.
    pub fn scopes(&self) -> Vec<&str> {
        let mut scopes: Vec<_> = self
            .rules
            .iter()
            .flat_map(|rule| &rule.scopes)
            .map(Scope::as_str)
            .collect();
        scopes.sort_unstable();
        scopes.dedup();
        scopes
    }
}

/// A label or a set of known values that a condition names. Some server's policy must give it.
#[derive(Debug)]
pub struct HistoryRead {
    pub name: String,
    pub is_label: bool,
    /// The error to report if nothing gives it.
    pub problem: Problem,
}

/// The form in which the audit trail keeps a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Masked,
    Clear,
}
