//! What loads, but cannot be what its author meant.

use std::cmp::Ordering;

use super::Loader;
use crate::condition::{Condition, Literal, Operand, Operator, Relation, Root, Test};
use crate::pins::{Definition, Section};
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Node, Problem};
use crate::{Path, Policy};

/// Finding a line takes time, and nobody reads more.
const MAX_FINDINGS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub is_error: bool,
    pub problem: Problem,
}

#[derive(Default)]
pub(super) struct Review {
    pub(super) findings: Vec<Finding>,
    /// The pinned tools and prompts that the entry being read is about, if it is about nothing else.
    subjects: Vec<(Section, String)>,
}

impl Loader {
    pub(super) fn report(&mut self, is_error: bool, problem: impl FnOnce() -> Problem) {
        let has_room = |review: &&mut Review| {
            review
                .findings
                .iter()
                .filter(|found| found.is_error == is_error)
                .count()
                < MAX_FINDINGS
        };
        if let Some(review) = self.review.as_mut().filter(has_room) {
            review.findings.push(Finding {
                is_error,
                problem: problem(),
            });
        }
    }

    pub(super) fn review_name(&mut self, node: &Node<'_>, pattern: &Pattern) {
        let Some((pins, section)) = self
            .pins
            .clone()
            .filter(|_| self.review.is_some())
            .zip(Section::of(pattern.kind))
        else {
            return;
        };
        if pattern.text != "*" && pins.matching(pattern, false).next().is_none() {
            let known = pins.section(section).keys().map(String::as_str);
            self.report(true, || {
                node.problem(format!(
                    "`{}` matches no pinned {}",
                    pattern.text,
                    section.noun()
                ))
                .suggest(&pattern.text, known)
            });
        }
    }

    pub(super) fn set_review_targets(&mut self, targets: &[Pattern]) {
        let (Some(review), Some(pins)) = (&mut self.review, &self.pins) else {
            return;
        };
        review.subjects.clear();
        for (pattern, section) in targets
            .iter()
            .map(|pattern| (pattern, Section::of(pattern.kind)))
        {
            let Some(section) = section else {
                return review.subjects.clear();
            };
            review.subjects.extend(
                pins.matching(pattern, false)
                    .map(|definition| (section, definition.name().to_owned())),
            );
        }
    }

    /// `kinds` are the JSON types that its use can take; none for any. `may_be_absent` says that its
    /// absence is provided for.
    pub(super) fn review_path(
        &mut self,
        node: &Node<'_>,
        path: &Path,
        accepted_types: &[&str],
        may_be_absent: bool,
    ) {
        let (Some(review), Some(pins), Root::Arguments) =
            (&self.review, self.pins.clone(), path.root)
        else {
            return;
        };
        let subjects: Vec<&Definition> = review
            .subjects
            .iter()
            .filter_map(|(section, name)| pins.section(*section).get(name))
            .collect();
        let found: Vec<_> = subjects
            .iter()
            .map(|subject| (subject.name(), subject.schema().find(&path.steps)))
            .collect();
        let lacking = found
            .iter()
            .find_map(|(name, found)| Some((name, found.as_ref().err()?)));
        let declared: Vec<_> = found
            .iter()
            .filter_map(|(name, found)| Some((name, found.as_ref().ok()?)))
            .collect();
        let fits =
            |kind: &str| accepted_types.contains(&if kind == "integer" { "number" } else { kind });
        let misfit = declared.iter().find(|(_, found)| {
            !accepted_types.is_empty()
                && !found.types.is_empty()
                && !found.types.iter().any(|kind| fits(kind))
        });
        let text = path.as_str();
        if let Some((name, lacks)) = lacking.filter(|_| declared.is_empty() || !may_be_absent) {
            let problem = || node.problem(format!("the pinned schema of `{name}` has no `{text}`"));
            self.report(declared.is_empty(), || {
                problem().suggest(&lacks.key, lacks.known.iter().map(|key| &**key))
            });
        } else if let Some((name, found)) = misfit {
            let (has, needs) = (found.types.join(" or "), accepted_types.join(" or "));
            let hint = match (has.as_str(), needs.as_str()) {
                ("string", "number") => {
                    "put the operand in quotes, or add `as: number` to read the string as a number"
                        .to_owned()
                }
                ("array", _) => format!("write `{text}[*]` with `all:` or `any:`"),
                _ => format!("use an operator and an operand for a value of type {has}"),
            };
            self.report(true, || {
                node.problem(format!(
                    "`{text}` of `{name}` has the type {has}, and this needs {needs}"
                ))
                .hint(hint)
            });
        } else if let Some((name, _)) = declared
            .iter()
            .find(|(_, found)| !found.required && !may_be_absent)
        {
            let problem = || {
                node.problem(format!(
                    "`{text}` is optional in `{name}`, and a call without it will be refused"
                ))
            };
            self.report(false, || {
                problem().hint("say what its absence means, with `default:` or `optional: true`")
            });
        }
    }

    pub(super) fn review_test(&mut self, key: &Node<'_>, test: &Test) {
        if self.review.is_none() {
            return;
        }
        let checks_presence = test
            .operators
            .iter()
            .any(|operator| matches!(operator, Operator::Exists(_)));
        let may_be_absent = test.optional || test.default.is_some() || checks_presence;
        for operator in &test.operators {
            self.review_path(
                key,
                &test.path,
                accepted_types(test, operator),
                may_be_absent,
            );
            if let Operator::Relate(_, Operand::Ref(other)) = operator {
                self.review_path(key, other, &[], false);
            }
        }
        if is_contradiction(test) {
            self.report(false, || {
                key.problem("no value meets all of these, so this can never be true")
                    .hint("to allow either, use `any_of`")
            });
        }
    }
}

fn accepted_types(test: &Test, operator: &Operator) -> &'static [&'static str] {
    fn of(literal: &Literal) -> &'static [&'static str] {
        match literal {
            Literal::Text(_) => &["string"],
            Literal::Number(_) => &["number"],
            Literal::Bool(_) => &["boolean"],
            Literal::List(items) => items.first().map_or(&[], of),
        }
    }
    match operator {
        Operator::Exists(_) => &[],
        Operator::Relate(Relation::Contains | Relation::MaxLength, _) => &["string", "array"],
        Operator::Matches(..)
        | Operator::Relate(
            Relation::Prefix | Relation::Suffix | Relation::Under | Relation::HostIn,
            _,
        ) => &["string"],
        _ if test.as_number => &["number", "string"],
        Operator::Relate(
            Relation::Above | Relation::AtLeast | Relation::Below | Relation::AtMost,
            _,
        ) => &["number"],
        Operator::Relate(_, Operand::Literal(literal)) => of(literal),
        Operator::Relate(_, Operand::Ref(_)) => &["string", "number", "boolean"],
    }
}

fn is_contradiction(test: &Test) -> bool {
    let constants = || {
        test.operators.iter().filter_map(|operator| match operator {
            Operator::Relate(relation, Operand::Literal(literal)) => Some((*relation, literal)),
            _ => None,
        })
    };
    let conflicts =
        |(low, floor): (Relation, &Literal), (high, ceiling): (Relation, &Literal)| match (
            floor, ceiling,
        ) {
            _ if (low, high) == (Relation::Equal, Relation::NotEqual) => floor == ceiling,
            (Literal::Number(floor), Literal::Number(ceiling))
                if matches!(low, Relation::Above | Relation::AtLeast | Relation::Equal)
                    && matches!(high, Relation::Below | Relation::AtMost | Relation::Equal) =>
            {
                floor.cmp(ceiling) == Ordering::Greater
                    || (floor == ceiling && (low == Relation::Above || high == Relation::Below))
            }
            _ => false,
        };
    constants().any(|one| constants().any(|other| conflicts(one, other)))
}

impl Policy {
    /// A deny with no condition that leaves `rule` nothing to apply to.
    pub(super) fn overriding_deny(&self, rule: &Rule) -> Option<&Rule> {
        let cover = |pattern: &Pattern| {
            let mut candidates = Vec::new();
            self.indexes
                .get(pattern.kind as usize)?
                .add_candidates(&pattern.text, &mut candidates);
            candidates.into_iter().find_map(|(deny, target)| {
                let deny = self.rules.get(deny as usize)?;
                let always = matches!((&deny.effect, &deny.when), (Effect::Deny, Condition::AllOf(parts)) if parts.is_empty());
                (always && deny.targets.get(target as usize)?.covers(pattern, true)).then_some(deny)
            })
        };
        rule.targets
            .iter()
            .map(cover)
            .collect::<Option<Vec<_>>>()?
            .pop()
    }
}
