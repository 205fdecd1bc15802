//! Rules that can never apply, which only the whole policy shows.

use super::Loader;
use super::review::{Finding, MAX_FINDINGS};
use crate::Policy;
use crate::condition::Condition;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Problem, Source};

impl Loader {
    /// Finds approvals and authorizers for calls that nothing allows. In a baseline file that is a
    /// warning, and in any other an error.
    pub(super) fn check_reachability(
        &self,
        policy: &Policy,
        sources: &[Source],
    ) -> Result<Vec<Finding>, Problem> {
        let mut findings = Vec::new();
        for rule in &policy.rules {
            let hint = match rule.effect {
                Effect::RequireApproval(_) => {
                    "an approval only holds back a call that some `allow` grants"
                }
                Effect::ExternalAuthz(_) => {
                    "an authorizer can only refuse a call that some `allow` grants"
                }
                _ => continue,
            };
            if rule.targets.is_empty()
                || rule
                    .targets
                    .iter()
                    .any(|target| policy.allows_any_of(target))
            {
                continue;
            }
            let message = format!(
                "`{}` can never apply, because no `allow` rule matches any of its targets",
                rule.name
            );
            let problem = self.problem_at_effect(rule, sources, message).hint(hint);
            let location = self.effects.get(&rule.name);
            if location.is_none_or(|(file, _)| *file >= self.baseline) {
                return Err(problem);
            }
            findings.push(Finding {
                is_error: false,
                problem,
            });
        }
        Ok(findings)
    }

    /// Warns of other rules whose targets are always denied.
    pub(super) fn overridden_rules(&self, policy: &Policy, sources: &[Source]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for rule in &policy.rules {
            if findings.len() == MAX_FINDINGS {
                break;
            }
            if rule.is_plain()
                && !matches!(rule.effect, Effect::Deny)
                && let Some(deny) = policy.overriding_deny(rule)
            {
                let message = format!(
                    "`{}` can never apply, because `{}` always denies its targets",
                    rule.name, deny.name
                );
                let problem = self
                    .problem_at_effect(rule, sources, message)
                    .hint("a deny always wins; what no rule allows is denied anyway");
                findings.push(Finding {
                    is_error: false,
                    problem,
                });
            }
        }
        findings
    }

    fn problem_at_effect(&self, rule: &Rule, sources: &[Source], message: String) -> Problem {
        if let Some((file, span)) = self.effects.get(&rule.name)
            && let Some(source) = sources.get(*file)
        {
            return Problem::at(source, span.clone(), message);
        }
        Problem::new(message)
    }
}

impl Policy {
    /// The index's entries for the text of `pattern`: positions of a rule and of one of its
    /// patterns.
    fn candidates_for(&self, pattern: &Pattern) -> Vec<(u32, u32)> {
        let mut candidates = Vec::new();
        if let Some(index) = self.indexes.get(pattern.kind as usize) {
            index.add_candidates(&pattern.text, &mut candidates);
        }
        candidates
    }

    /// Whether some allow is about a name that `target` matches.
    fn allows_any_of(&self, target: &Pattern) -> bool {
        let overlaps =
            |pattern: &Pattern| pattern.kind == target.kind && pattern.overlaps(target, true);
        // The index's candidates are tried first, since one of them usually spares the scan.
        let candidates = self.candidates_for(target);
        let likely = candidates
            .iter()
            .filter_map(|(rule, _)| self.rules.get(*rule as usize));
        likely
            .chain(&self.rules)
            .any(|rule| rule.grants() && rule.targets.iter().any(overlaps))
    }

    /// If unconditional denies cover every target of `rule`, the one that covers its last.
    fn overriding_deny(&self, rule: &Rule) -> Option<&Rule> {
        let mut last = None;
        for pattern in &rule.targets {
            last = Some(self.unconditional_deny_of(pattern)?);
        }
        last
    }

    fn unconditional_deny_of(&self, pattern: &Pattern) -> Option<&Rule> {
        for (rule, target) in self.candidates_for(pattern) {
            if let Some(rule) = self.rules.get(rule as usize)
                && matches!(rule.effect, Effect::Deny)
                && matches!(&rule.when, Condition::AllOf(parts) if parts.is_empty())
                && let Some(target) = rule.targets.get(target as usize)
                && target.covers(pattern, true)
            {
                return Some(rule);
            }
        }
        None
    }
}
