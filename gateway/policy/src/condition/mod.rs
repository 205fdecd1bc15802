//! A rule's `when`, and its three truth values.

mod display;
mod file_path;
mod location;
mod operator;
mod path;
mod relation;
mod truth;
mod value;

pub(crate) use display::display_value;
pub(crate) use location::{folder, host_pattern};
pub(crate) use operator::{Operand, Operator};
pub use path::Path;
pub(crate) use path::{Arguments, CallerField, Environment, Lookup, Root, WEEKDAYS};
pub(crate) use relation::Relation;
pub(crate) use truth::{Truth, UnknownCause};
pub(crate) use value::{Literal, Value};

use regex::RegexBuilder;

use crate::key_path::Step;

/// The standards define these claims as one string. An issuer may send any other as a list, and as
/// a string where that list has one element.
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

#[derive(Debug)]
pub(crate) enum Condition {
    AllOf(Vec<Condition>),
    AnyOf(Vec<Condition>),
    Not(Box<Condition>),
    Test(Box<Test>),
}

/// One entry of `when`: a path, and all that must hold of its value.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub(crate) path: Path,
    /// For a path with `[*]`: whether one element is enough.
    pub(crate) any: bool,
    pub(crate) operators: Vec<Operator>,
    pub(crate) default: Option<Literal>,
    pub(crate) optional: bool,
    pub(crate) as_number: bool,
    pub(crate) ignore_case: bool,
    /// Whether some operand may be a path with a root. Other tests skip the search for one.
    pub(crate) may_name_path: bool,
    /// The same test with `ignore_case`, which a URI's variable must not fail either.
    pub(crate) case_insensitive: Option<Box<Test>>,
}

impl Condition {
    /// `wanted` is the value that does the caller no harm: true in an allow, false in a deny.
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
            Self::Test(test) => test.evaluate(env, favourable),
        }
    }

    pub(crate) fn visit_tests<'a>(&'a self, visit: &mut impl FnMut(&'a Test)) {
        match self {
            Self::AllOf(parts) | Self::AnyOf(parts) => {
                parts.iter().for_each(|part| part.visit_tests(visit))
            }
            Self::Not(part) => part.visit_tests(visit),
            Self::Test(test) => visit(test),
        }
    }

    /// Makes the tests of a URI's variables heed other letter cases, as the pattern of a deny does.
    pub(crate) fn add_case_insensitive_tests(&mut self) -> Result<(), regex::Error> {
        match self {
            Self::AllOf(parts) | Self::AnyOf(parts) => parts
                .iter_mut()
                .try_for_each(Self::add_case_insensitive_tests),
            Self::Not(part) => part.add_case_insensitive_tests(),
            Self::Test(test) => {
                if !test.ignore_case && test.paths().any(|path| path.root == Root::Arguments) {
                    test.case_insensitive = Some(Box::new(test.ignoring_case()?));
                }
                Ok(())
            }
        }
    }

    /// Whether this can only be true when an argument equals the token's patient.
    pub(crate) fn binds_patient(&self) -> bool {
        match self {
            Self::AllOf(parts) => parts.iter().any(Self::binds_patient),
            Self::AnyOf(parts) => parts.iter().all(Self::binds_patient),
            Self::Not(_) => false,
            Self::Test(test) => {
                let tied = |argument: &Path, claim: &Path| {
                    argument.root == Root::Arguments && claim.is_patient_claim()
                };
                let ties = |operator: &Operator| match operator {
                    Operator::Relate(Relation::Equal, Operand::Ref(other)) => {
                        tied(&test.path, other) || tied(other, &test.path)
                    }
                    _ => false,
                };
                let is_strict =
                    !(test.any || test.optional || test.ignore_case || test.default.is_some());
                is_strict && test.operators.iter().any(ties)
            }
        }
    }
}

impl Test {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let refs = self.operators.iter().filter_map(|operator| match operator {
            Operator::Relate(_, Operand::Ref(path)) => Some(path),
            _ => None,
        });
        std::iter::once(&self.path).chain(refs)
    }

    fn ignoring_case(&self) -> Result<Self, regex::Error> {
        let mut test = Self {
            ignore_case: true,
            ..self.clone()
        };
        for operator in &mut test.operators {
            if let Operator::Matches(regex) = operator {
                *regex = RegexBuilder::new(regex.as_str())
                    .dot_matches_new_line(true)
                    .case_insensitive(true)
                    .build()?;
            }
        }
        Ok(test)
    }

    pub(crate) fn evaluate<'a>(&'a self, env: &Environment<'a>, favourable: bool) -> Truth<'a> {
        let mut verdict = Truth::from(!self.any);
        self.path.visit(env, &mut |found| {
            let truth = match found {
                Lookup::NoElement if self.any => Truth::FALSE,
                Lookup::NoElement => Truth::unknown(&self.path, "in a list that is not empty"),
                // A list not chosen yet may be empty.
                Lookup::Unbound if self.any => {
                    self.evaluate_one(&found, env, favourable).or_maybe(false)
                }
                _ => self.evaluate_one(&found, env, favourable),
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
            let variable = self
                .paths()
                .find(|path| path.root == Root::Arguments)
                .unwrap_or(&self.path);
            return Truth::unknown(variable, "spelled in another letter case");
        }
        verdict
    }

    fn evaluate_one<'a>(
        &'a self,
        found: &Lookup<'a>,
        env: &Environment<'a>,
        favourable: bool,
    ) -> Truth<'a> {
        let each = self
            .operators
            .iter()
            .map(|operator| match (operator, found, &self.default) {
                (Operator::Exists(should), Lookup::Absent, _) => Truth::from(!should),
                (_, Lookup::Absent, Some(default)) => {
                    operator.evaluate(self, &Lookup::Value(default.value()), env)
                }
                (_, Lookup::Absent, None) if self.optional => Truth::from(favourable),
                // An argument not chosen yet may also be left out.
                (_, Lookup::Unbound, _) if self.optional => {
                    operator.evaluate(self, found, env).or_maybe(favourable)
                }
                (
                    Operator::Relate(Relation::Contains, operand),
                    Lookup::Value(Value::Text(_)),
                    _,
                ) if favourable && self.may_read_list_of_one() => {
                    let as_string = operator.evaluate(self, found, env);
                    let as_list = self.relate(Relation::Equal, operand, found, env);
                    if as_string.is_true && !as_list.is_true {
                        Truth::unknown(&self.path, "a list")
                    } else {
                        as_string
                    }
                }
                _ => operator.evaluate(self, found, env),
            });
        Truth::all(each, favourable)
    }

    fn may_read_list_of_one(&self) -> bool {
        match (self.path.root, self.path.steps.last()) {
            (Root::Claims, Some(Step::Key(name))) => !STRING_CLAIMS.contains(&name.as_str()),
            _ => false,
        }
    }
}
