//! Selecting the rules that are about a call, and deciding it.

use std::time::Duration;

use mcp_pep_wire::{Method, json};
use smallvec::SmallVec;

use crate::condition::{Arguments, Truth, UnknownCause};
use crate::effective_scopes::{EffectiveScopes, NearestRule};
use crate::pins::{Pin, Section};
use crate::rule::{Effect, Rule};
use crate::target::{Index, Pattern};
use crate::{Context, Denial, HistoryQuery, Obligations, Policy, Target};

/// The rules that are about one call.
#[derive(Debug)]
pub struct Selection<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) target: Target<'a>,
    pub(crate) arguments: Option<json::Value<'a>>,
    pub(crate) matches: Vec<Match<'a>>,
    /// The target's pin, if the server has pins and the target is among them.
    pub pin: Option<Pin<'a>>,
}

/// A rule whose pattern matches the target, with the arguments as that rule reads them.
#[derive(Debug)]
pub(crate) struct Match<'a> {
    pub(crate) rule: &'a Rule,
    pub(crate) pattern: &'a Pattern,
    pub(crate) arguments: Arguments<'a>,
}

/// The decision to allow a call.
#[derive(Clone, Debug)]
pub struct Grant<'a> {
    pub rule: &'a str,
    /// The shortest `timeout` among the rules that allow the call.
    pub timeout: Option<Duration>,
    pub obligations: Obligations,
}

impl Policy {
    /// Finds the rules that are about `target`.
    pub fn select<'a>(
        &'a self,
        target: Target<'a>,
        arguments: Option<json::Value<'a>>,
    ) -> Selection<'a> {
        self.select_among(&self.rules, &self.indexes, target, arguments)
    }

    /// Finds the entries of `results`, `labels` and `known` that are about `target`.
    pub(crate) fn select_entries<'a>(
        &'a self,
        target: Target<'a>,
        arguments: Option<json::Value<'a>>,
    ) -> Selection<'a> {
        self.select_among(&self.entries, &self.entry_indexes, target, arguments)
    }

    #[inline]
    fn select_among<'a>(
        &'a self,
        rules: &'a [Rule],
        indexes: &[Index<(u32, u32)>],
        target: Target<'a>,
        arguments: Option<json::Value<'a>>,
    ) -> Selection<'a> {
        let mut candidates = SmallVec::<[_; 8]>::new();
        // Not even `methods: ["*"]` is about `Tools/Call`, which a lenient server would run.
        let is_reserved = matches!(target, Target::Method(name) if Method::is_reserved(name));
        if !is_reserved && let Some(index) = indexes.get(target.kind() as usize) {
            for name in target.spellings() {
                index.add_candidates(name, &mut candidates);
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        let pin = match (&self.pins, Section::of(target.kind())) {
            (Some(pins), Some(section)) => pins.get(section, target.name()),
            _ => None,
        };
        let mut matches = Vec::with_capacity(candidates.len());
        for (rule, pattern) in candidates {
            let Some(rule) = rules.get(rule as usize) else {
                continue;
            };
            let Some(pattern) = rule.targets.get(pattern as usize) else {
                continue;
            };
            // An allow is for one exact name. Every other effect also matches its other spellings.
            let is_exact = rule.favours_caller();
            let max_spellings = if is_exact { 1 } else { usize::MAX };
            for name in target.spellings().take(max_spellings) {
                let Some(variables) = pattern.matches(name, !is_exact) else {
                    continue;
                };
                let arguments = match (target, pin) {
                    (Target::Resource(_), _) => Arguments::Variables(variables),
                    (_, Some(pin)) => Arguments::Declared(arguments, pin.schemas()),
                    (_, None) => Arguments::Json(arguments),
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
            pin,
        }
    }
}

impl<'a> Selection<'a> {
    /// Allows the call if an allow matches, no deny does, and no restricting rule is unknown.
    pub fn decide(&self, context: &Context<'_>) -> Result<Grant<'a>, Denial> {
        let scopes = EffectiveScopes::new(self.policy, context);
        let mut allows = Allows::default();
        let mut obligations = Obligations::NONE;
        let mut unknown_restriction: Option<(&Rule, UnknownCause<'_>)> = None;
        for Match {
            rule, arguments, ..
        } in &self.matches
        {
            // Once the call is allowed, another allow can only shorten its timeout.
            if rule.grants() && allows.first.is_some() && rule.timeout.is_none() {
                continue;
            }
            let truth = rule.evaluate(context, arguments);
            if truth.is_false {
                continue;
            }
            match rule.effect {
                Effect::Allow => allows.add(rule, truth, scopes.count_missing(rule)),
                Effect::Deny if truth.is_true => return Err(Denial::by(rule)),
                _ => {
                    let outcome = match truth.cause {
                        Some(cause) => Err(cause),
                        None => rule.add_obligations(
                            &mut obligations,
                            &rule.env(context, arguments),
                            self.target,
                        ),
                    };
                    // Other arguments will not help while a claim is missing, so that is told
                    // first.
                    if let Err(cause) = outcome
                        && unknown_restriction.is_none_or(|(_, earlier)| {
                            earlier.is_argument() && !cause.is_argument()
                        })
                    {
                        unknown_restriction = Some((rule, cause));
                    }
                }
            }
        }
        let Some(rule) = allows.first else {
            if self.target.has_encoded_slash()
                && !self.matches.iter().any(|found| found.rule.grants())
            {
                return Err(crate::UriError::EncodedSlash.into());
            }
            return Err(allows.denial(|| self.correction(context, &scopes)));
        };
        if let Some((rule, cause)) = unknown_restriction {
            return Err(Denial::for_unknown(rule, cause));
        }
        self.check_pin()?;
        Ok(Grant {
            rule: &rule.name,
            timeout: allows.timeout,
            obligations,
        })
    }

    /// The message of the first allow that fails only because of an argument.
    fn correction(&self, context: &Context<'_>, scopes: &EffectiveScopes<'_>) -> Option<Denial> {
        self.matches
            .iter()
            .filter(|found| found.rule.grants() && scopes.count_missing(found.rule) == 0)
            .find_map(|found| {
                Some(Denial::ArgumentsNotAllowed {
                    message: found.rule.correction(context, &found.arguments)?,
                    rule: found.rule.name.clone(),
                })
            })
    }

    /// Adds what the rules and entries about this call will read of the caller's history.
    pub fn add_history_reads(&self, context: &Context<'_>, query: &mut HistoryQuery) {
        let entries = self.policy.select_entries(self.target, self.arguments);
        for found in self.matches.iter().chain(&entries.matches) {
            let env = found.rule.env(context, &found.arguments);
            found
                .rule
                .when
                .visit_tests(&mut |test| test.add_history_reads(&env, query));
        }
    }

    /// Checks the call against its pin. This comes last, so that only a caller who may use a tool
    /// learns anything of its schema.
    fn check_pin(&self) -> Result<(), Denial> {
        let Some(pins) = &self.policy.pins else {
            return Ok(());
        };
        let section = Section::of(self.target.kind());
        if section.is_some_and(|section| pins.is_withheld(section, self.target.name())) {
            return Err(Denial::DefinitionChanged);
        }
        match (self.pin, self.target) {
            (Some(tool), Target::Tool(_)) => {
                let rules = self.matches.iter().map(|found| found.rule);
                tool.validate(pins.validation, self.arguments, rules)
            }
            (None, Target::Tool(_) | Target::Prompt(_)) => Err(Denial::DefinitionChanged),
            _ => Ok(()),
        }
    }

    /// The policy's closest name for the target: a template, else an exact name, else a glob. It
    /// contains none of a URI's values.
    pub fn pattern(&self) -> Option<&'a str> {
        if let Some(pin) = self.pin {
            return Some(pin.name());
        }
        let patterns = self
            .matches
            .iter()
            .filter(|found| found.rule.is_plain())
            .map(|found| found.pattern);
        let closest =
            patterns.min_by_key(|pattern| (!pattern.has_variables(), !pattern.is_exact()));
        closest.map(|pattern| pattern.text.as_str())
    }
}

/// What the allow rules have said about a call so far.
#[derive(Default)]
struct Allows<'r, 'c> {
    /// The first rule that allows the call.
    first: Option<&'r Rule>,
    /// The shortest timeout among the rules that allow it.
    timeout: Option<Duration>,
    /// The rule that would allow it with the fewest further scopes.
    step_up: NearestRule<'r>,
    /// The first rule that might allow it with another argument.
    unknown: Option<(&'r Rule, UnknownCause<'c>)>,
}

impl<'r, 'c> Allows<'r, 'c> {
    /// Adds an allow whose condition is true or unknown.
    #[inline]
    fn add(&mut self, rule: &'r Rule, truth: Truth<'c>, missing_scopes: usize) {
        if missing_scopes > 0 {
            self.step_up.offer(rule, missing_scopes);
        } else if truth.is_true {
            self.first.get_or_insert(rule);
            if let Some(timeout) = rule.timeout
                && self.timeout.is_none_or(|shortest| timeout < shortest)
            {
                self.timeout = Some(timeout);
            }
        } else if let Some(cause) = truth.cause
            && cause.is_argument()
        {
            self.unknown.get_or_insert((rule, cause));
        }
    }

    /// The most helpful denial for a call that no rule allows.
    fn denial(&self, correction: impl FnOnce() -> Option<Denial>) -> Denial {
        if let Some((rule, _)) = self.step_up.get() {
            Denial::for_scopes_of(rule)
        } else if let Some(denial) = correction() {
            denial
        } else if let Some((rule, cause)) = self.unknown {
            Denial::for_unknown(rule, cause)
        } else {
            Denial::NOT_GRANTED
        }
    }
}
