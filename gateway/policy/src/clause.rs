//! Listing what a whole policy says, for `check --grants` and for the coverage of its tests.

use crate::pins::Section;
use crate::rule::Rule;
use crate::target::Pattern;
use crate::{Kind, Policy};

/// What one rule says about one target.
#[derive(Debug)]
pub struct Clause {
    pub kind: Kind,
    pub target: String,
    pub effect: &'static str,
    pub rule: String,
    pub scopes: Vec<String>,
    pub when: String,
    /// For an approval, who must give it.
    pub approvers: Option<String>,
}

impl Clause {
    fn sort_key(&self) -> (u8, &str, &str) {
        (self.kind as u8, &self.target, self.effect)
    }
}

impl Policy {
    /// The names under `rules`, `results`, `labels` and `known`, which a case can reach.
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        let plain = self.rules.iter().filter(|rule| rule.is_plain());
        let entries = self.entries.chunk_by(|left, right| left.name == right.name);
        plain
            .chain(entries.filter_map(<[Rule]>::first))
            .map(|rule| rule.name.as_str())
    }

    /// Who may do what, by target. With pins, globs are replaced by the names that they match.
    pub fn clauses(&self) -> Vec<Clause> {
        let mut clauses = Vec::new();
        let entries = self.entries.iter();
        let entries =
            entries.flat_map(|rule| rule.targets.iter().map(move |pattern| (rule, pattern)));
        for (rule, pattern) in self.patterns().chain(entries) {
            let when = rule.when.to_string();
            for name in self.target_names(rule, pattern) {
                clauses.push(Clause {
                    kind: pattern.kind,
                    target: name.to_owned(),
                    effect: rule.effect_name(),
                    rule: rule.name.clone(),
                    scopes: rule.scope_names(),
                    when: when.clone(),
                    approvers: rule
                        .approval()
                        .map(|approval| approval.approvers_for_operator()),
                });
            }
        }
        clauses.sort_by(|left, right| left.sort_key().cmp(&right.sort_key()));
        clauses
            .dedup_by(|left, right| left.sort_key() == right.sort_key() && left.rule == right.rule);
        clauses
    }

    /// The pinned names that a pattern matches, or its own text where nothing is pinned.
    pub(crate) fn target_names<'a>(&'a self, rule: &Rule, pattern: &'a Pattern) -> Vec<&'a str> {
        match &self.pins {
            Some(pins) if Section::of(pattern.kind).is_some() => {
                let definitions = pins.matching(pattern, !rule.favours_caller());
                definitions.map(|definition| definition.name()).collect()
            }
            _ => vec![pattern.text.as_str()],
        }
    }
}
