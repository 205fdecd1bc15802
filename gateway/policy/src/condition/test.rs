//! Evaluating one test of a condition, and finding what it reads.

use super::budget::{FEWER_VALUES, cost_of};
use super::operator::build_regex;
use super::{
    Arguments, CallerField, ComparisonBudget, Environment, Lookup, Operand, Operator, Path,
    Relation, Root, Test, Truth, Value,
};
use crate::history::{HistoryQuery, MAX_LOOKUPS};
use crate::key_path::Step;
use crate::redact::SearchCache;

/// The claims that the standards define as one string. An issuer may send any other as a list, and
/// as a string where that list has one element.
const STRING_CLAIMS: [&str; 9] = [
    "sub",
    "iss",
    "scope",
    "scp",
    "client_id",
    "azp",
    "email",
    "name",
    "preferred_username",
];

impl Test {
    pub(crate) fn reads_labels(&self) -> bool {
        self.paths()
            .any(|path| path.root == Root::Caller(CallerField::Labels))
    }

    /// The sets of known values that the test reads.
    pub(crate) fn sets(&self) -> impl Iterator<Item = &str> {
        self.operators.iter().filter_map(|operator| match operator {
            Operator::Known(set) => Some(set.as_str()),
            _ => None,
        })
    }

    /// Adds what the test will read of the caller's history.
    pub(crate) fn add_history_reads(&self, env: &Environment<'_>, query: &mut HistoryQuery) {
        query.reads_labels |= self.reads_labels();
        for set in self.sets() {
            self.path.visit(env, &mut |found| {
                let found = match (found, &self.default) {
                    (Lookup::Absent, Some(default)) => Lookup::Value(default.value()),
                    (found, _) => found,
                };
                if query.members.len() < MAX_LOOKUPS {
                    query.members.extend(found.as_member(set));
                }
            });
        }
    }

    /// Whether the test can only be true when an argument equals the token's patient.
    pub(super) fn binds_patient(&self) -> bool {
        let may_pass_without_value =
            self.optional || self.default.is_some() || self.if_empty == Some(true);
        if self.any || self.ignore_case || may_pass_without_value {
            return false;
        }
        let binds = |argument: &Path, claim: &Path| {
            argument.root == Root::Arguments && claim.is_patient_claim()
        };
        self.operators.iter().any(|operator| match operator {
            Operator::Relate(Relation::Equal, Operand::Ref(other)) => {
                binds(&self.path, other) || binds(other, &self.path)
            }
            _ => false,
        })
    }

    /// Sets [`Self::case_insensitive`], if the test reads an argument and is case-sensitive.
    pub(super) fn add_case_insensitive_copy(&mut self) -> Result<(), regex::Error> {
        if self.ignore_case || self.argument_path().is_none() {
            return Ok(());
        }
        let mut copy = Self {
            ignore_case: true,
            ..self.clone()
        };
        for operator in &mut copy.operators {
            if let Operator::Matches(regex) = operator {
                *regex = build_regex(regex.as_str(), true)?;
            }
        }
        self.case_insensitive = Some(Box::new(copy));
        Ok(())
    }

    fn argument_path(&self) -> Option<&Path> {
        self.paths().find(|path| path.root == Root::Arguments)
    }

    pub(crate) fn evaluate<'a>(&'a self, env: &Environment<'a>, favourable: bool) -> Truth<'a> {
        if self.reads_history
            && (env.context.history.is_deferred || matches!(env.arguments, Arguments::Unbound))
        {
            return Truth::from(favourable);
        }
        let own_budget = ComparisonBudget::default();
        let budget = env.budget.unwrap_or(&own_budget);
        let is_budgeted = self.may_repeat_comparisons();
        let mut operands_cost = 0;
        if is_budgeted {
            if budget.is_exhausted() {
                return Truth::unknown(&self.path, FEWER_VALUES);
            }
            operands_cost = self.refs().map(|path| cost_of(&path.find(env))).sum();
        }
        let mut cache = SearchCache::default();
        let mut verdict = Truth::from(!self.any);
        let if_empty = if self.any { Some(false) } else { self.if_empty };
        self.path.visit(env, &mut |found| {
            if is_budgeted {
                budget.spend(1 + cost_of(&found) + operands_cost);
            }
            let truth = match (&found, if_empty) {
                _ if is_budgeted && budget.is_exhausted() => {
                    Truth::unknown(&self.path, FEWER_VALUES)
                }
                (Lookup::NoElement, Some(value)) => Truth::from(value),
                (Lookup::NoElement, None) => {
                    Truth::unknown(&self.path, "in a list that is not empty")
                }
                // A list not chosen yet may be empty.
                (Lookup::Unbound, Some(value)) => self
                    .evaluate_one(&found, env, favourable, &mut cache)
                    .or_maybe(value),
                _ => self.evaluate_one(&found, env, favourable, &mut cache),
            };
            verdict = if self.any {
                verdict.or(truth, favourable)
            } else {
                verdict.and(truth, favourable)
            };
        });
        if let Some(case_insensitive) = &self.case_insensitive
            && matches!(env.arguments, Arguments::Variables(_))
            && verdict.is(favourable)
            && !case_insensitive.evaluate(env, favourable).is(favourable)
        {
            let variable = self.argument_path().unwrap_or(&self.path);
            return Truth::unknown(variable, "spelled in another letter case");
        }
        verdict
    }

    /// Whether the test may compare one part of the input with many others.
    fn may_repeat_comparisons(&self) -> bool {
        let is_repeated = |path: &Path| path.root == Root::Item || path.has_each();
        self.refs().next().is_some() && self.paths().any(is_repeated)
    }

    /// Evaluates all the operators on one value.
    fn evaluate_one<'a>(
        &'a self,
        found: &Lookup<'a>,
        env: &Environment<'a>,
        favourable: bool,
        cache: &mut SearchCache,
    ) -> Truth<'a> {
        let truths = self
            .operators
            .iter()
            .map(|operator| self.evaluate_operator(operator, found, env, favourable, cache));
        Truth::all(truths, favourable)
    }

    /// Evaluates one operator, with the test's `default` and `optional` applied.
    #[inline]
    fn evaluate_operator<'a>(
        &'a self,
        operator: &'a Operator,
        found: &Lookup<'a>,
        env: &Environment<'a>,
        favourable: bool,
        cache: &mut SearchCache,
    ) -> Truth<'a> {
        match (operator, found, &self.default) {
            (Operator::Exists(should), Lookup::Absent, _) => Truth::from(!should),
            (_, Lookup::Absent, Some(default)) => {
                operator.evaluate(self, &Lookup::Value(default.value()), env, cache)
            }
            (_, Lookup::Absent, None) if self.optional => Truth::from(favourable),
            // An argument not chosen yet may also be left out.
            (_, Lookup::Unbound, _) if self.optional => operator
                .evaluate(self, found, env, cache)
                .or_maybe(favourable),
            (Operator::Relate(Relation::Contains, operand), Lookup::Value(Value::Text(_)), _)
                if favourable && self.may_read_list_of_one() =>
            {
                let as_string = operator.evaluate(self, found, env, cache);
                let as_list = self.relate(Relation::Equal, operand, found, env);
                if as_string.is_true && !as_list.is_true {
                    Truth::unknown(&self.path, "a list")
                } else {
                    as_string
                }
            }
            _ => operator.evaluate(self, found, env, cache),
        }
    }

    /// Whether the path is a claim whose string may stand for a list with one element.
    fn may_read_list_of_one(&self) -> bool {
        match (self.path.root, self.path.steps.last()) {
            (Root::Claims, Some(Step::Key(name))) => !STRING_CLAIMS.contains(&name.as_str()),
            _ => false,
        }
    }
}
