//! A rule's `when`, and its three truth values.
//!
//! This file defines the tree of a condition, whose leaves are tests. The other files evaluate it.

mod budget;
mod display;
mod environment;
mod file_path;
mod glob;
mod location;
mod lookup;
mod only_arguments;
mod operator;
mod path;
mod relation;
mod relative_path;
mod result;
mod shared_reads;
pub(crate) mod sql;
mod test;
mod truth;
mod value;
mod wildcard;

pub(crate) use budget::ComparisonBudget;
pub(crate) use display::display_value;
pub(crate) use environment::{Arguments, Environment, ResultScope};
pub(crate) use glob::Glob;
pub(crate) use location::{HostPattern, absolute_segments};
pub(crate) use lookup::Lookup;
pub(crate) use only_arguments::OnlyArguments;
pub(crate) use operator::{Operand, Operator, build_regex};
pub use path::Path;
pub(crate) use path::{CallerField, Root, WEEKDAYS};
pub(crate) use relation::Relation;
pub(crate) use result::{ResultCopy, names_wrapper, wrapped_in};
pub(crate) use shared_reads::SharedReads;
pub(crate) use truth::{Truth, UnknownCause};
pub(crate) use value::{List, Literal, Value};

#[derive(Debug)]
pub(crate) enum Condition {
    AllOf(Vec<Condition>),
    AnyOf(Vec<Condition>),
    Not(Box<Condition>),
    Test(Box<Test>),
    /// An allow's `only_args`, which is joined to its `when`.
    OnlyArguments(OnlyArguments),
}

impl Condition {
    /// Evaluates the condition. `favourable` is the result that helps the caller: true in an allow,
    /// false in a deny.
    pub(crate) fn evaluate<'a>(&'a self, env: &Environment<'a>, favourable: bool) -> Truth<'a> {
        match self {
            Self::AllOf(parts) => Truth::all(
                parts.iter().map(|part| part.evaluate(env, favourable)),
                favourable,
            ),
            Self::AnyOf(parts) => Truth::any(
                parts.iter().map(|part| part.evaluate(env, favourable)),
                favourable,
            ),
            Self::Not(part) => !part.evaluate(env, !favourable),
            Self::Test(test) => match env.shared_reads() {
                Some(shared) => shared.verdict_of(test, || test.evaluate(env, favourable)),
                None => test.evaluate(env, favourable),
            },
            Self::OnlyArguments(only) => only.evaluate(env.arguments),
        }
    }

    pub(crate) fn visit_tests<'a>(&'a self, visit: &mut impl FnMut(&'a Test)) {
        match self {
            Self::AllOf(parts) | Self::AnyOf(parts) => {
                for part in parts {
                    part.visit_tests(visit);
                }
            }
            Self::Not(part) => part.visit_tests(visit),
            Self::Test(test) => visit(test),
            Self::OnlyArguments(_) => {}
        }
    }

    /// Whether some test of the condition meets `predicate`.
    pub(crate) fn has_test(&self, predicate: impl Fn(&Test) -> bool) -> bool {
        let mut found = false;
        self.visit_tests(&mut |test| found |= predicate(test));
        found
    }

    /// The `only_args` of the rule whose whole condition this is.
    pub(crate) fn only_arguments(&self) -> Option<&OnlyArguments> {
        match self {
            Self::AllOf(parts) => parts.iter().find_map(Self::only_arguments),
            Self::OnlyArguments(only) => Some(only),
            _ => None,
        }
    }

    pub(crate) fn reads_result(&self) -> bool {
        self.has_test(|test| test.paths().any(Path::reads_result))
    }

    /// Makes the tests of a URI's variables consider other letter cases, as the pattern of a deny
    /// does.
    pub(crate) fn add_case_insensitive_tests(&mut self) -> Result<(), regex::Error> {
        match self {
            Self::AllOf(parts) | Self::AnyOf(parts) => {
                for part in parts {
                    part.add_case_insensitive_tests()?;
                }
                Ok(())
            }
            Self::Not(part) => part.add_case_insensitive_tests(),
            Self::Test(test) => test.add_case_insensitive_copy(),
            Self::OnlyArguments(_) => Ok(()),
        }
    }

    /// Whether this can only be true when an argument equals the token's patient.
    pub(crate) fn binds_patient(&self) -> bool {
        match self {
            Self::AllOf(parts) => parts.iter().any(Self::binds_patient),
            Self::AnyOf(parts) => parts.iter().all(Self::binds_patient),
            Self::Not(_) | Self::OnlyArguments(_) => false,
            Self::Test(test) => test.binds_patient(),
        }
    }
}

/// One entry of `when`: a path, and all that must hold of its value.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub(crate) path: Path,
    /// For a path with `[*]`: whether one element is enough.
    pub(crate) any: bool,
    /// The result of `all` for an empty list. If this is not set, the result is unknown.
    pub(crate) if_empty: Option<bool>,
    pub(crate) operators: Vec<Operator>,
    pub(crate) default: Option<Literal>,
    pub(crate) optional: bool,
    pub(crate) as_number: bool,
    pub(crate) ignore_case: bool,
    /// Whether some operand may be a path with a root. Other tests skip the search for one.
    pub(crate) may_name_path: bool,
    /// Whether the test reads labels or known values.
    pub(crate) reads_history: bool,
    /// The same test with `ignore_case`, which a URI's variable must not fail either.
    pub(crate) case_insensitive: Option<Box<Test>>,
}

impl Test {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.path).chain(self.refs())
    }

    /// The paths that the operands read.
    fn refs(&self) -> impl Iterator<Item = &Path> {
        self.operators.iter().filter_map(|operator| match operator {
            Operator::Relate(_, Operand::Ref(path)) => Some(path),
            _ => None,
        })
    }
}
