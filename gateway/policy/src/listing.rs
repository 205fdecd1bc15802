//! What a caller is shown: whatever it could use with some arguments.

use std::collections::BTreeSet;

use crate::condition::Arguments;
use crate::effective_scopes::{EffectiveScopes, NearestRule};
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::{Context, Denial, Kind, Policy, Target, Uri};

impl Policy {
    /// Whether a list shows this tool or prompt, or this concrete resource.
    pub fn lists(&self, context: &Context<'_>, target: Target<'_>) -> bool {
        let selection = self.select(target, None);
        if matches!(target, Target::Resource(_)) {
            return selection.decide(context).is_ok();
        }
        let rules = selection.matches.iter().map(|found| found.rule);
        self.shows(self.usable(context, rules))
    }

    /// Whether any rule allows anything of this kind, to anyone.
    pub fn allows_any(&self, kind: Kind) -> bool {
        self.allowed_patterns(kind).next().is_some()
    }

    /// Whether an allow names the target, whoever may meet its conditions.
    pub fn has_allow_for(&self, target: Target<'_>) -> bool {
        let selection = self.select(target, None);
        selection.matches.iter().any(|found| found.rule.grants())
    }

    /// The tools or prompts that an allow names: those of the pins, or else those that it spells out.
    pub fn allowed_names(&self, kind: Kind) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for pattern in self.allowed_patterns(kind) {
            match self.pins() {
                Some(pins) => {
                    let definitions = pins.matching(pattern, false);
                    names.extend(definitions.map(|definition| definition.name()));
                }
                None if pattern.is_exact() => {
                    names.insert(pattern.text.as_str());
                }
                None => {}
            }
        }
        names
    }

    /// A pattern that this policy allows and one that `other` allows, if some target matches both.
    pub fn overlapping_allows<'a>(
        &'a self,
        other: &'a Self,
        kind: Kind,
    ) -> Option<(&'a str, &'a str)> {
        self.allowed_patterns(kind).find_map(|ours| {
            let mut patterns = other.allowed_patterns(kind);
            let theirs = patterns.find(|theirs| ours.overlaps(theirs, false))?;
            Some((ours.text.as_str(), theirs.text.as_str()))
        })
    }

    fn allowed_patterns(&self, kind: Kind) -> impl Iterator<Item = &Pattern> {
        self.patterns()
            .filter(move |(rule, pattern)| rule.grants() && pattern.kind == kind)
            .map(|(_, pattern)| pattern)
    }

    pub fn lists_resource(&self, context: &Context<'_>, uri: &str) -> bool {
        Uri::parse(uri).is_ok_and(|uri| self.lists(context, Target::Resource(&uri)))
    }

    /// Whether the caller may list a directory. An allow of `skill://pdf/*` also covers
    /// `skill://pdf`, which is how its root is written.
    pub fn may_list_directory(&self, context: &Context<'_>, uri: &str) -> Result<(), Denial> {
        let decide = |uri: &str| {
            let uri = Uri::parse(uri)?;
            self.select(Target::Resource(&uri), None)
                .decide(context)
                .map(drop)
        };
        match decide(uri) {
            Err(denial) if denial == Denial::NOT_GRANTED && !uri.contains(['?', '#']) => {
                decide(&format!("{uri}/"))
            }
            decision => decision,
        }
    }

    pub fn lists_template(&self, context: &Context<'_>, template: &str) -> bool {
        Pattern::of_server_template(template)
            .is_some_and(|template| self.shows(self.usable_template(context, &template)))
    }

    fn shows(&self, usable: Result<(), Denial>) -> bool {
        match usable {
            Err(Denial::InsufficientScope { .. }) => !self.list_only_granted,
            other => other.is_ok(),
        }
    }

    pub(crate) fn overlapping<'a>(
        &'a self,
        template: &Pattern,
    ) -> impl Iterator<Item = (&'a Rule, &'a Pattern)> {
        self.patterns().filter(|(rule, pattern)| {
            pattern.kind == Kind::Resource && pattern.overlaps(template, !rule.grants())
        })
    }

    pub(crate) fn usable_template(
        &self,
        context: &Context<'_>,
        template: &Pattern,
    ) -> Result<(), Denial> {
        let rules = self
            .overlapping(template)
            .filter(|(rule, pattern)| rule.grants() || pattern.covers(template, true));
        self.usable(context, rules.map(|(rule, _)| rule))
    }

    /// Whether some arguments could get past `rules`.
    pub(crate) fn usable<'a>(
        &self,
        context: &Context<'_>,
        rules: impl Iterator<Item = &'a Rule>,
    ) -> Result<(), Denial> {
        let scopes = EffectiveScopes::new(self, context);
        let mut nearest = NearestRule::default();
        for rule in rules {
            let truth = rule.evaluate(context, &Arguments::Unbound);
            let can_be_met =
                truth.is_false || (truth.is_true && !matches!(rule.effect, Effect::Deny));
            if !rule.grants() && !can_be_met {
                return Err(Denial::by(rule));
            }
            if rule.grants() && truth.is_true {
                nearest.offer(rule, scopes.count_missing(rule));
            }
        }
        match nearest.get() {
            Some((_, 0)) => Ok(()),
            Some((rule, _)) => Err(Denial::for_scopes_of(rule)),
            None => Err(Denial::NOT_GRANTED),
        }
    }
}
