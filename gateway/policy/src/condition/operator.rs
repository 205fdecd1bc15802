//! One operator of a test, and which path is blamed when it is unknown.

use regex::Regex;

use super::file_path::{RelativePath, is_rooted};
use super::relation::{FromCall, Mismatch, PLAIN_PATH, SAME_SPELLING, STRING, in_every_reading};
use super::{Environment, Literal, Lookup, Path, Relation, Root, Test, Truth, Value};
use crate::unicode::other_spellings;

#[derive(Clone, Debug)]
pub(crate) enum Operator {
    Exists(bool),
    Matches(Regex),
    Relate(Relation, Operand),
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Literal(Literal),
    Ref(Path),
}

impl Operator {
    pub(crate) fn may_name_path(&self) -> bool {
        match self {
            Self::Relate(_, Operand::Literal(literal)) => literal
                .value()
                .each()
                .any(|item| matches!(item, Value::Text(text) if is_rooted(&text))),
            Self::Relate(_, Operand::Ref(_)) => true,
            Self::Exists(_) | Self::Matches(_) => false,
        }
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        test: &'a Test,
        found: &Lookup<'a>,
        env: &Environment<'a>,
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
        }
    }
}

fn argument_matches(regex: &Regex, text: &str) -> Result<bool, Mismatch> {
    in_every_reading(text, &|reading| match regex.is_match(reading) {
        false if RelativePath::of(reading).is_some_and(|path| path.may_match_regex(regex)) => {
            Err(Mismatch::Ambiguous(PLAIN_PATH))
        }
        matches => Ok(matches),
    })
}

impl Test {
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
        match (found, &other) {
            (_, Lookup::Unreadable(expected)) if is_operand_at_fault => {
                Truth::unknown(other_path, expected)
            }
            _ if is_operand_at_fault => Truth::unknown(other_path, "present"),
            (Lookup::Unreadable(expected), _) => unknown(expected),
            (Lookup::Absent, _) => unknown(relation.expects(&other)),
            (Lookup::Value(value), Lookup::Value(other)) => match relation
                .holds(self, value, other, from_call)
            {
                Ok(holds) => Truth::from(holds),
                Err(Mismatch::Value(_))
                    if self.path.root != Root::Arguments && other_path.root == Root::Arguments =>
                {
                    Truth::unknown(
                        other_path,
                        value.each().next().map_or(STRING, |item| item.type_name()),
                    )
                }
                Err(Mismatch::Ambiguous(expected)) if !from_call.value => {
                    Truth::unknown(other_path, expected)
                }
                Err(Mismatch::Value(expected) | Mismatch::Ambiguous(expected)) => unknown(expected),
                Err(Mismatch::Operand(expected)) => Truth::unknown(other_path, expected),
            },
            _ => Truth::EITHER,
        }
    }
}
