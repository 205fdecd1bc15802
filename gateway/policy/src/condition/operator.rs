//! One operator of a test, and which path is blamed when it is unknown.

use regex::{Regex, RegexBuilder};

use super::budget::FEWER_VALUES;
use super::glob::{self, Glob};
use super::relation::{FromCall, Mismatch, PLAIN_PATH, SAME_SPELLING, STRING, in_every_reading};
use super::relative_path::{RelativePath, is_rooted};
use super::sql::{self, Failure, SqlLimits};
use super::value::List;
use super::{Environment, Literal, Lookup, Path, Relation, Root, Test, Truth, Value};
use crate::key_path::Step;
use crate::redact::{Matcher, Redactor, SearchCache};
use crate::unicode::other_spellings;

#[derive(Clone, Debug)]
pub(crate) enum Operator {
    Exists(bool),
    Matches(Regex),
    /// The value is a file path that matches one of these.
    Glob(Vec<Glob>),
    /// The value is a query within these limits.
    Sql(Box<SqlLimits>),
    Relate(Relation, Operand),
    /// One of these matches somewhere in the value.
    Finds(Vec<Matcher>),
    /// The value is in the set of known values with this name.
    Known(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Literal(Literal),
    Ref(Path),
}

impl Operator {
    /// Whether the operand may be a file path with a root.
    pub(crate) fn may_name_path(&self) -> bool {
        match self {
            Self::Relate(_, Operand::Literal(literal)) => {
                let is_path = |item| matches!(item, Value::Text(text) if is_rooted(&text));
                literal.value().each().any(is_path)
            }
            Self::Relate(_, Operand::Ref(_)) => true,
            _ => false,
        }
    }

    /// Why a value fails, where seeing the value and the operand is not enough to tell.
    pub(crate) fn failure_detail(&self, value: &Value<'_>) -> Option<String> {
        match (self, value) {
            (Self::Sql(limits), Value::Text(query)) => limits.check(query).err()?.into_detail(),
            _ => None,
        }
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        test: &'a Test,
        found: &Lookup<'a>,
        env: &Environment<'a>,
        cache: &mut SearchCache,
    ) -> Truth<'a> {
        let unknown = |expected| Truth::unknown(&test.path, expected);
        match (self, found) {
            (Self::Relate(relation, operand), _) => test.relate(*relation, operand, found, env),
            (_, Lookup::Unbound) => Truth::EITHER,
            (_, Lookup::Unreadable(expected)) => unknown(expected),
            (Self::Exists(should), _) => Truth::from(*should),
            (Self::Matches(regex), Lookup::Value(Value::Text(text)))
                if test.path.root == Root::Arguments =>
            {
                let may_match =
                    |spelling: &String| !matches!(argument_matches(regex, spelling), Ok(false));
                match argument_matches(regex, text) {
                    Ok(false) if other_spellings(text).iter().any(may_match) => {
                        unknown(SAME_SPELLING)
                    }
                    Ok(matches) => Truth::from(matches),
                    Err(_) => unknown(PLAIN_PATH),
                }
            }
            (Self::Matches(regex), Lookup::Value(Value::Text(text))) => {
                Truth::from(regex.is_match(text))
            }
            (Self::Matches(_), _) => unknown(STRING),
            (Self::Glob(globs), Lookup::Value(Value::Text(path))) => {
                glob::matches_any(globs, path, test.ignore_case).map_or_else(unknown, Truth::from)
            }
            (Self::Glob(_), _) => unknown(glob::FILE_PATH),
            (Self::Sql(limits), Lookup::Value(Value::Text(query))) => match limits.check(query) {
                Ok(()) => Truth::TRUE,
                Err(Failure::Violation(_)) => Truth::FALSE,
                Err(Failure::Unknown { expected, .. }) => unknown(expected),
            },
            (Self::Sql(_), _) => unknown(sql::QUERY),
            (Self::Finds(matchers), Lookup::Value(value)) => {
                Truth::from(finds(matchers, &test.path, value, cache))
            }
            // A call with no arguments has nothing to find in them.
            (Self::Finds(_), _) if test.path.steps.is_empty() => Truth::FALSE,
            (Self::Finds(_), _) => unknown("present"),
            (Self::Known(set), _) => match found.as_member(set) {
                Some(member) => match env.context.history.members.get(&member) {
                    Some(is_known) => Truth::from(*is_known),
                    None => unknown(FEWER_VALUES),
                },
                None => unknown("a string or a number"),
            },
        }
    }
}

/// Whether a redaction by `matchers` would change the value at `path`.
fn finds(matchers: &[Matcher], path: &Path, value: &Value<'_>, cache: &mut SearchCache) -> bool {
    let matchers: Vec<_> = matchers.iter().collect();
    let mut redactor = Redactor::new(&matchers);
    let key = match path.steps.last() {
        Some(Step::Key(key) | Step::Descendant(key)) => Some(key.as_str()),
        _ => None,
    };
    if let Value::Other(json) | Value::List(List::Json(json)) = value {
        return redactor.has_match(*json, key, 0, cache);
    }
    value
        .each()
        .any(|item| redactor.text(&item.canonical_text(), key, 0).is_some())
}

/// Compiles the expression of a `matches`.
pub(crate) fn build_regex(pattern: &str, ignore_case: bool) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern)
        .dot_matches_new_line(true)
        .case_insensitive(ignore_case)
        .build()
}

/// Whether an argument matches, however a server resolves it as a path.
fn argument_matches(regex: &Regex, text: &str) -> Result<bool, Mismatch> {
    in_every_reading(text, &|reading| {
        if regex.is_match(reading) {
            Ok(true)
        } else if RelativePath::of(reading).is_some_and(|path| path.may_match_regex(regex)) {
            Err(Mismatch::Ambiguous(PLAIN_PATH))
        } else {
            Ok(false)
        }
    })
}

impl Test {
    /// Compares `found` with the operand. An unknown result names the side that must change.
    pub(super) fn relate<'a>(
        &'a self,
        relation: Relation,
        operand: &'a Operand,
        found: &Lookup<'a>,
        env: &Environment<'a>,
    ) -> Truth<'a> {
        let unknown = |expected| Truth::unknown(&self.path, expected);
        let (other, other_path) = match operand {
            Operand::Literal(literal) => (Lookup::Value(literal.value()), &self.path),
            Operand::Ref(path) => (path.find(env), path),
        };
        let is_missing =
            |found: &Lookup<'_>| matches!(found, Lookup::Absent | Lookup::Unreadable(_));
        let is_operand_at_fault =
            is_missing(&other) && (other_path.root != Root::Arguments || !is_missing(found));
        let from_call = FromCall {
            value: self.path.root == Root::Arguments,
            operand: matches!(operand, Operand::Ref(path) if path.root == Root::Arguments),
        };
        if is_operand_at_fault {
            return match other {
                Lookup::Unreadable(expected) => Truth::unknown(other_path, expected),
                _ => Truth::unknown(other_path, "present"),
            };
        }
        let (value, other) = match (found, &other) {
            (Lookup::Value(value), Lookup::Value(other)) => (value, other),
            (Lookup::Unreadable(expected), _) => return unknown(expected),
            (Lookup::Absent, _) => return unknown(relation.expects(&other)),
            _ => return Truth::EITHER,
        };
        match relation.holds(self, value, other, from_call) {
            Ok(holds) => Truth::from(holds),
            // The caller can change the argument, but not the claim that it is compared with.
            Err(Mismatch::Value(_)) if !from_call.value && other_path.root == Root::Arguments => {
                Truth::unknown(other_path, value.element_type_name())
            }
            Err(Mismatch::Ambiguous(expected)) if !from_call.value => {
                Truth::unknown(other_path, expected)
            }
            Err(Mismatch::Value(expected) | Mismatch::Ambiguous(expected)) => unknown(expected),
            Err(Mismatch::Operand(expected)) => Truth::unknown(other_path, expected),
        }
    }
}
