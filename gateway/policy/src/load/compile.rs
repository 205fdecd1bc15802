//! The entry points that turn policy files into a [`Policy`].

use std::mem::take;
use std::sync::Arc;

use super::Loader;
use super::review::{Finding, Review};
use crate::pins::Pins;
use crate::rule::Rule;
use crate::target::Index;
use crate::yaml::{Problem, Problems, Source};
use crate::{AuthorizerUse, Kind, Policy};

impl Policy {
    /// Compiles one server's policy files as one policy.
    pub fn compile(sources: &[Source]) -> Result<Self, Problems> {
        Self::compile_pinned(sources, None)
    }

    pub fn compile_pinned(sources: &[Source], pins: Option<Arc<Pins>>) -> Result<Self, Problems> {
        Self::compile_on_baseline(sources, 0, pins)
    }

    /// Compiles a policy whose first `baseline` files apply to every server. Those files may
    /// require approval for calls that this server never allows.
    pub fn compile_on_baseline(
        sources: &[Source],
        baseline: usize,
        pins: Option<Arc<Pins>>,
    ) -> Result<Self, Problems> {
        let loader = Loader {
            pins,
            baseline,
            ..Loader::default()
        };
        let (policy, _) = Self::load(sources, loader.files(sources)?)?;
        Ok(policy)
    }

    /// Compiles the part of such a policy that is enforced in `mode: observe`.
    pub fn compile_for_observing(
        sources: &[Source],
        baseline: usize,
        pins: Option<Arc<Pins>>,
    ) -> Result<Self, Problems> {
        let loader = Loader {
            pins,
            baseline,
            ..Loader::default()
        };
        let mut loader = loader.files(sources)?;
        loader.replace_own_rules()?;
        let (policy, _) = Self::load(sources, loader)?;
        Ok(policy)
    }

    /// Finds the errors in files that are only ever part of a policy, whatever the rest may be.
    /// Returns the authorizers that they name.
    pub fn check_alone(sources: &[Source]) -> Result<Vec<AuthorizerUse>, Problems> {
        let loader = Loader {
            pins: Some(Arc::default()),
            ..Loader::default()
        };
        Ok(loader.files(sources)?.authorizer_uses)
    }

    /// What is wrong with a policy that loads.
    pub fn review(sources: &[Source], pins: Option<Arc<Pins>>) -> Result<Vec<Finding>, Problems> {
        let loader = Loader {
            pins,
            baseline: sources.len(),
            review: Some(Review::default()),
            ..Loader::default()
        };
        let (_, findings) = Self::load(sources, loader.files(sources)?)?;
        Ok(findings)
    }

    /// Builds the policy from a `loader` that has read the `sources`.
    fn load(sources: &[Source], mut loader: Loader) -> Result<(Self, Vec<Finding>), Problems> {
        let (rules, indexes) = indexed(take(&mut loader.rules))?;
        let (entries, entry_indexes) = indexed(take(&mut loader.entries))?;
        let lets_user_approve = rules
            .iter()
            .filter_map(Rule::approval)
            .any(|approval| approval.only_self || approval.allow_self);
        let policy = Self {
            lets_user_approve,
            rules,
            indexes,
            entries,
            entry_indexes,
            history_reads: take(&mut loader.history_reads),
            reads_history: loader.reads_history,
            authorizer_uses: take(&mut loader.authorizer_uses),
            implications: take(&mut loader.implications),
            list_only_granted: loader.list_only_granted,
            rate_limits: take(&mut loader.rate_limits),
            budgets: take(&mut loader.budgets),
            exposures: take(&mut loader.exposures),
            pins: loader.pins.take(),
        };
        let mut findings = loader.check_reachability(&policy, sources)?;
        let Some(review) = loader.review.take() else {
            return Ok((policy, Vec::new()));
        };
        findings.extend(review.findings);
        findings.extend(loader.overridden_rules(&policy, sources));
        findings.dedup();
        Ok((policy, findings))
    }
}

type Indexes = Vec<Index<(u32, u32)>>;

/// Sorts rules by name, and makes an index of them for each kind of target.
fn indexed(mut rules: Vec<Rule>) -> Result<(Vec<Rule>, Indexes), Problem> {
    rules.sort_by(|left, right| left.name.cmp(&right.name));
    for rule in &mut rules {
        add_case_insensitive_tests(rule)?;
    }
    let mut indexes = Vec::new();
    for kind in Kind::ALL {
        indexes.push(index(&rules, kind)?);
    }
    Ok((rules, indexes))
}

/// Lets a rule that restricts a URI template match the template's variables in any letter case.
fn add_case_insensitive_tests(rule: &mut Rule) -> Result<(), Problem> {
    let has_variables = rule.targets.iter().any(|pattern| pattern.has_variables());
    if rule.favours_caller() || !has_variables {
        return Ok(());
    }
    let problem = |error| Problem::new(format!("`{}` cannot be compiled: {error}", rule.name));
    rule.when.add_case_insensitive_tests().map_err(problem)
}

fn index(rules: &[Rule], kind: Kind) -> Result<Index<(u32, u32)>, Problem> {
    let mut entries = Vec::new();
    for (rule, rule_position) in rules.iter().zip(0..) {
        for (pattern, pattern_position) in rule.targets.iter().zip(0..) {
            if pattern.kind == kind {
                entries.push((pattern, (rule_position, pattern_position)));
            }
        }
    }
    Index::new(entries.into_iter())
        .map_err(|error| Problem::new(format!("the rules cannot be indexed: {error}")))
}
