//! The decision.

use std::cell::OnceCell;
use std::time::Duration;

use mcp_pep_wire::{Method, json};
use smallvec::SmallVec;

use crate::condition::Arguments;
use crate::pins::{Definition, Section};
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::{Context, Denial, Obligations, Policy, ScopeSet, Target};

/// The rules that are about one call.
#[derive(Debug)]
pub struct Selection<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) target: Target<'a>,
    pub(crate) arguments: Option<json::Value<'a>>,
    pub(crate) matches: Vec<Match<'a>>,
    /// The target's pin, if the server has pins and the target is among them.
    pub definition: Option<&'a Definition>,
}

#[derive(Debug)]
pub(crate) struct Match<'a> {
    pub(crate) rule: &'a Rule,
    pub(crate) pattern: &'a Pattern,
    pub(crate) arguments: Arguments<'a>,
}

#[derive(Clone, Debug)]
pub struct Grant<'a> {
    pub rule: &'a str,
    /// The shortest `timeout` among the rules that allow the call.
    pub timeout: Option<Duration>,
    pub obligations: Obligations,
}

/// A caller's scopes under one policy.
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

    /// How many of the rule's scopes are not held.
    pub(crate) fn count_missing(&self, rule: &Rule) -> usize {
        let implications = &self.policy.implications;
        let implied = |scope| {
            !implications.is_empty()
                && self
                    .implied
                    .get_or_init(|| self.grants.implied(implications))
                    .covers(scope)
        };
        rule.scopes
            .iter()
            .filter(|scope| !self.grants.covers(scope) && !implied(scope))
            .count()
    }
}

impl Policy {
    pub fn select<'a>(
        &'a self,
        target: Target<'a>,
        arguments: Option<json::Value<'a>>,
    ) -> Selection<'a> {
        let mut candidates = SmallVec::<[_; 8]>::new();
        // Not even `methods: ["*"]` is about `Tools/Call`, which a lenient server would run.
        let is_reserved = matches!(target, Target::Method(name) if Method::is_reserved(name));
        if !is_reserved && let Some(index) = self.indexes.get(target.kind() as usize) {
            target
                .spellings()
                .for_each(|name| index.add_candidates(name, &mut candidates));
        }
        candidates.sort_unstable();
        candidates.dedup();
        let definition = self
            .pins
            .as_ref()
            .zip(Section::of(target.kind()))
            .and_then(|(pins, section)| pins.section(section).get(target.name()));
        let mut matches = Vec::with_capacity(candidates.len());
        for (rule, pattern) in candidates {
            let Some(rule) = self.rules.get(rule as usize) else {
                continue;
            };
            let Some(pattern) = rule.targets.get(pattern as usize) else {
                continue;
            };
            // A grant is for one exact name. What takes away also catches its other spellings.
            for name in target
                .spellings()
                .take(if rule.grants() { 1 } else { usize::MAX })
            {
                let Some(variables) = pattern.matches(name, !rule.grants()) else {
                    continue;
                };
                let arguments = match target {
                    Target::Resource(_) => Arguments::Variables(variables),
                    _ => definition.map_or(Arguments::Json(arguments), |pinned| {
                        Arguments::Declared(arguments, pinned.schema())
                    }),
                };
                matches.push(Match {
                    rule,
                    pattern,
                    arguments,
                });
            }
        }
        Selection {
            policy: self,
            target,
            arguments,
            matches,
            definition,
        }
    }
}

impl<'a> Selection<'a> {
    pub fn decide(&self, context: &Context<'_>) -> Result<Grant<'a>, Denial> {
        let scopes = EffectiveScopes::new(self.policy, context);
        let mut grant: Option<Grant<'a>> = None;
        let mut step_up: Option<(usize, &Rule)> = None;
        let (mut unknown_allow, mut unknown_restriction, mut obligations) =
            (None, None, Obligations::NONE);
        for Match {
            rule, arguments, ..
        } in &self.matches
        {
            if rule.grants() && grant.is_some() && rule.timeout.is_none() {
                continue;
            }
            let truth = rule.evaluate(context, arguments);
            let cause = truth.cause.map(|cause| (*rule, cause));
            match rule.effect {
                _ if truth.is_false => {}
                Effect::Deny if truth.is_true => return Err(Denial::by(rule)),
                Effect::Allow => match scopes.count_missing(rule) {
                    0 if truth.is_true => {
                        let grant = grant.get_or_insert(Grant {
                            rule: &rule.name,
                            timeout: None,
                            obligations: Obligations::NONE,
                        });
                        grant.timeout = grant.timeout.into_iter().chain(rule.timeout).min();
                    }
                    0 => {
                        unknown_allow =
                            unknown_allow.or(cause.filter(|(_, cause)| cause.is_argument()))
                    }
                    count_missing => {
                        step_up = step_up
                            .into_iter()
                            .chain([(count_missing, *rule)])
                            .min_by_key(|(count_missing, _)| *count_missing)
                    }
                },
                _ => {
                    let unmet = || {
                        rule.add_obligations(
                            &mut obligations,
                            &rule.env(context, arguments),
                            self.target,
                        )
                        .err()
                    };
                    let cause = truth.cause.or_else(unmet).map(|cause| (*rule, cause));
                    // Other arguments will not help while a claim is missing, so that is told first.
                    unknown_restriction = unknown_restriction
                        .into_iter()
                        .chain(cause)
                        .min_by_key(|(_, cause)| cause.is_argument());
                }
            }
        }
        match (grant, step_up, unknown_allow, unknown_restriction) {
            (Some(grant), _, _, None) => self.check_pin().map(|()| Grant {
                obligations,
                ..grant
            }),
            (None, Some((_, rule)), ..) => Err(Denial::for_scopes_of(rule)),
            (Some(_), _, _, Some((rule, cause))) | (None, None, Some((rule, cause)), _) => {
                Err(Denial::for_unknown(rule, cause))
            }
            (None, None, None, _) => Err(Denial::NOT_GRANTED),
        }
    }

    /// Comes last, so that only a caller who may use a tool learns anything of its schema.
    fn check_pin(&self) -> Result<(), Denial> {
        match (self.definition, self.target) {
            (Some(definition), Target::Tool(_)) => definition.validate(self.arguments),
            (None, Target::Tool(_) | Target::Prompt(_)) if self.policy.pins.is_some() => {
                Err(Denial::DefinitionChanged)
            }
            _ => Ok(()),
        }
    }

    /// The policy's closest name for the target: a template, else an exact name, else a glob. It
    /// holds none of a URI's variables.
    pub fn pattern(&self) -> Option<&'a str> {
        if let Some(definition) = self.definition {
            return Some(definition.name());
        }
        let patterns = self
            .matches
            .iter()
            .filter(|found| found.rule.is_plain())
            .map(|found| found.pattern);
        let closest = patterns
            .min_by_key(|pattern| (pattern.variables().next().is_none(), !pattern.is_exact()));
        closest.map(|pattern| pattern.text.as_str())
    }
}
