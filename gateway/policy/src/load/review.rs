//! What loads, but cannot be what its author meant.

use super::Loader;
use crate::Path;
use crate::condition::{Literal, Operand, Operator, Relation, Root, Test};
use crate::pins::Section;
use crate::target::Pattern;
use crate::yaml::{Node, Problem};

/// The most findings of one kind. Locating each takes time, and nobody reads more.
pub(super) const MAX_FINDINGS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub is_error: bool,
    pub problem: Problem,
}

#[derive(Default)]
pub(super) struct Review {
    pub(super) findings: Vec<Finding>,
    /// The pinned tools and prompts that the entry being read is about, if it is about nothing
    /// else.
    pub(super) subjects: Vec<(Section, String)>,
}

impl Loader {
    pub(super) fn warn(&mut self, problem: impl FnOnce() -> Problem) {
        self.report(false, problem);
    }

    /// Adds a finding, if a review is running and has room for it.
    pub(super) fn report(&mut self, is_error: bool, problem: impl FnOnce() -> Problem) {
        let Some(review) = &mut self.review else {
            return;
        };
        let alike = review
            .findings
            .iter()
            .filter(|found| found.is_error == is_error);
        if alike.count() < MAX_FINDINGS {
            review.findings.push(Finding {
                is_error,
                problem: problem(),
            });
        }
    }

    /// Reports a pattern that matches nothing that is pinned.
    pub(super) fn review_name(&mut self, node: &Node<'_>, pattern: &Pattern) {
        if self.review.is_some()
            && let Some(pins) = self.pins.clone()
            && let Some(section) = Section::of(pattern.kind)
            && pattern.text != "*"
            && pins.matching(pattern, false).next().is_none()
        {
            let known = pins.names(section);
            let message = format!("`{}` matches no pinned {}", pattern.text, section.noun());
            self.report(true, || node.problem(message).suggest(&pattern.text, known));
        }
    }

    /// Sets the definitions against which [`Self::review_path`] checks the current entry.
    pub(super) fn set_review_targets(&mut self, targets: &[Pattern]) {
        let (Some(review), Some(pins)) = (&mut self.review, &self.pins) else {
            return;
        };
        review.subjects.clear();
        for pattern in targets {
            let Some(section) = Section::of(pattern.kind) else {
                review.subjects.clear();
                return;
            };
            for definition in pins.matching(pattern, false) {
                review
                    .subjects
                    .push((section, definition.name().to_owned()));
            }
        }
    }

    /// Checks an argument's path against the pinned schemas. `accepted_types` are the JSON types
    /// that its use can take, or none for any. `may_be_absent` says that its absence is handled.
    pub(super) fn review_path(
        &mut self,
        node: &Node<'_>,
        path: &Path,
        accepted_types: &[&str],
        may_be_absent: bool,
    ) {
        if path.reads_result() {
            return self.review_result_path(node, path, accepted_types);
        }
        let (Some(review), Some(pins), Root::Arguments) =
            (&self.review, self.pins.clone(), path.root)
        else {
            return;
        };
        let mut declared = Vec::new();
        let mut first_undeclared = None;
        let mut in_one_version = None;
        for (section, name) in &review.subjects {
            let Some(pin) = pins.get(*section, name) else {
                continue;
            };
            let declared_before = declared.len();
            for subject in pin.definitions() {
                match subject.schema().find(&path.steps) {
                    Ok(found) => declared.push((subject.name(), found)),
                    Err(missing) => {
                        first_undeclared.get_or_insert((subject.name(), missing));
                    }
                }
            }
            if declared.len() > declared_before && !pin.schemas().all_declare(&path.steps) {
                in_one_version.get_or_insert(pin.name());
            }
        }
        let text = path.as_str();
        let mistyped = declared
            .iter()
            .find(|(_, found)| !found.may_be_one_of(accepted_types));
        let optional = declared.iter().find(|(_, found)| !found.required);
        if let Some(name) = in_one_version {
            let message = format!("only one of the two pinned versions of `{name}` has `{text}`");
            let hint = "until one version is dropped, a call that sends it satisfies no rule on it";
            self.warn(|| node.problem(message).hint(hint));
        } else if let Some((name, missing)) = first_undeclared
            && (declared.is_empty() || !may_be_absent)
        {
            let message = format!("the pinned schema of `{name}` has no `{text}`");
            let known = missing.known.iter().map(|key| &**key);
            self.report(declared.is_empty(), || {
                node.problem(message).suggest(&missing.key, known)
            });
        } else if let Some((name, found)) = mistyped {
            let has = found.types.join(" or ");
            let needs = accepted_types.join(" or ");
            let message =
                format!("`{text}` of `{name}` has the type {has}, and this needs {needs}");
            self.report(true, || {
                node.problem(message).hint(type_hint(text, &has, &needs))
            });
        } else if let Some((name, _)) = optional
            && !may_be_absent
        {
            let message =
                format!("`{text}` is optional in `{name}`, and a call without it will be refused");
            let hint = "say what its absence means, with `default:` or `optional: true`";
            self.warn(|| node.problem(message).hint(hint));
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
        // An entry whose `when` is unknown refuses nothing.
        let may_be_absent =
            test.optional || test.default.is_some() || checks_presence || self.is_in_entry;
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
            self.warn(|| {
                key.problem("no value meets all of these, so this can never be true")
                    .hint("to allow either, use `any_of`")
            });
        }
    }
}

fn type_hint(path: &str, has: &str, needs: &str) -> String {
    match (has, needs) {
        ("string", "number") => {
            "put the operand in quotes, or add `as: number` to read the string as a number"
                .to_owned()
        }
        ("array", _) => format!("write `{path}[*]` with `all:` or `any:`"),
        _ => format!("use an operator and an operand for a value of type {has}"),
    }
}

/// The JSON types on which an operator can be evaluated; none for any.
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
        Operator::Exists(_) | Operator::Finds(_) => &[],
        Operator::Known(_) => &["string", "number"],
        Operator::Relate(Relation::Contains | Relation::MaxLength, _) => &["string", "array"],
        Operator::Matches(..)
        | Operator::Glob(_)
        | Operator::Sql(_)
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
    constants().any(|one| constants().any(|other| conflicts(one, other)))
}

/// Whether no value meets both, where the first is a lower bound or `eq`.
fn conflicts((low, floor): (Relation, &Literal), (high, ceiling): (Relation, &Literal)) -> bool {
    if low == Relation::Equal && high == Relation::NotEqual {
        return floor == ceiling;
    }
    let (Literal::Number(floor), Literal::Number(ceiling)) = (floor, ceiling) else {
        return false;
    };
    let is_range = matches!(low, Relation::Above | Relation::AtLeast | Relation::Equal)
        && matches!(high, Relation::Below | Relation::AtMost | Relation::Equal);
    let excludes_an_end = low == Relation::Above || high == Relation::Below;
    is_range && (floor > ceiling || (floor == ceiling && excludes_an_end))
}
