//! Comparing a caller's scopes with those that rules ask for.

use std::cell::OnceCell;

use crate::rule::Rule;
use crate::{Context, Policy, Scope, ScopeSet};

/// A caller's scopes, with those that the policy's `scope_implies` adds. The latter are computed
/// only when the token's own do not suffice.
pub(crate) struct EffectiveScopes<'a> {
    policy: &'a Policy,
    grants: &'a ScopeSet,
    implied: OnceCell<ScopeSet>,
}

impl<'a> EffectiveScopes<'a> {
    pub(crate) fn new(policy: &'a Policy, context: &Context<'a>) -> Self {
        Self {
            policy,
            grants: &context.caller.grants,
            implied: OnceCell::new(),
        }
    }

    /// How many of the rule's scopes the caller lacks.
    pub(crate) fn count_missing(&self, rule: &Rule) -> usize {
        self.missing(rule).count()
    }

    pub(crate) fn missing<'r>(&self, rule: &'r Rule) -> impl Iterator<Item = &'r Scope> {
        rule.scopes.iter().filter(|scope| !self.covers(scope))
    }

    fn covers(&self, scope: &Scope) -> bool {
        if self.grants.covers(scope) {
            return true;
        }
        let implications = &self.policy.implications;
        if implications.is_empty() {
            return false;
        }
        let implied = self
            .implied
            .get_or_init(|| self.grants.implied(implications));
        implied.covers(scope)
    }
}

/// Of the rules offered, the first that lacks the fewest scopes.
#[derive(Default)]
pub(crate) struct NearestRule<'a>(Option<(&'a Rule, usize)>);

impl<'a> NearestRule<'a> {
    pub(crate) fn offer(&mut self, rule: &'a Rule, missing_scopes: usize) {
        if self.0.is_none_or(|(_, fewest)| missing_scopes < fewest) {
            self.0 = Some((rule, missing_scopes));
        }
    }

    /// The rule, and how many scopes it lacks.
    pub(crate) fn get(&self) -> Option<(&'a Rule, usize)> {
        self.0
    }
}
