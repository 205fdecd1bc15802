//! A compiled policy.

use std::sync::Arc;

use crate::pins::Pins;
use crate::rule::{Effect, Rule};
use crate::target::{Index, Pattern};
use crate::{Approval, Budget, Path, RateLimit, Scope};

/// One server's rules, from all of its policy files.
#[derive(Debug)]
pub struct Policy {
    /// The rules, sorted by name so that their order in the files cannot matter.
    pub(crate) rules: Vec<Rule>,
    /// For each [`Kind`](crate::Kind), an index to the positions of a rule and of one of its
    /// patterns.
    pub(crate) indexes: Vec<Index<(u32, u32)>>,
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

    pub fn rule_count(&self) -> usize {
        self.rules.iter().filter(|rule| rule.is_plain()).count()
    }

    pub fn approvals(&self) -> impl Iterator<Item = &Arc<Approval>> {
        self.rules.iter().filter_map(|rule| match &rule.effect {
            Effect::RequireApproval(approval) => Some(approval),
            _ => None,
        })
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

/// The form in which the audit trail keeps a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Masked,
    Clear,
}
