//! How a value compares with an operand.

use std::borrow::Cow;
use std::cmp::Ordering;

use mcp_pep_wire::Decimal;
use mcp_pep_wire::case::{eq_ignore_case, fold};

use super::file_path::TextTest;
use super::location::{HostPattern, absolute_segments, destination_of};
use super::relative_path::{Position, RelativePath};
use super::{Lookup, Test, Value};
use crate::unicode::composed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Equal,
    NotEqual,
    In,
    NotIn,
    Above,
    AtLeast,
    Below,
    AtMost,
    Prefix,
    Suffix,
    MaxLength,
    Contains,
    Under,
    HostIn,
}

/// What the value or the operand should have been.
pub(super) enum Mismatch {
    Value(&'static str),
    Operand(&'static str),
    /// Servers may read one of the two in different ways.
    Ambiguous(&'static str),
}

/// Which sides of a comparison are arguments. A server resolves no other value as a path.
#[derive(Clone, Copy)]
pub(super) struct FromCall {
    pub(super) value: bool,
    pub(super) operand: bool,
}

pub(super) const STRING: &str = "a string";
const SOME_TEXT: &str = "a string that is not empty";
const SCALAR: &str = "a string, a number, true or false";
const NUMBER: &str = "a number";
const ROUNDED_ALIKE: &str = "a number that compares the same when it is rounded to a 64-bit float";
pub(super) const PLAIN_PATH: &str = "a plain absolute path, with no `.`, `..` or spare slash";
pub(super) const SAME_SPELLING: &str = "spelled with the same Unicode characters as in the rule";
const FILE_PATH: &str = "an absolute file path, with no backslash or percent-encoding";
const WEB_URL: &str = "an http or https URL, with no user name or backslash";

impl Relation {
    pub(crate) const NAMED: [(&'static str, Self); 14] = [
        ("eq", Self::Equal),
        ("ne", Self::NotEqual),
        ("in", Self::In),
        ("not_in", Self::NotIn),
        ("gt", Self::Above),
        ("gte", Self::AtLeast),
        ("lt", Self::Below),
        ("lte", Self::AtMost),
        ("prefix", Self::Prefix),
        ("suffix", Self::Suffix),
        ("max_length", Self::MaxLength),
        ("contains", Self::Contains),
        ("under", Self::Under),
        ("host_in", Self::HostIn),
    ];

    /// The relation's key in a policy.
    pub(super) fn name(self) -> &'static str {
        let entry = Self::NAMED.iter().find(|(_, relation)| *relation == self);
        entry.map_or("", |(name, _)| name)
    }

    /// What a value must be for this relation to be evaluated.
    pub(super) fn expects(self, operand: &Lookup<'_>) -> &'static str {
        match (self, operand) {
            (Self::Above | Self::AtLeast | Self::Below | Self::AtMost, _) => NUMBER,
            (Self::MaxLength | Self::Contains, _) => "a string or a list",
            (Self::Under, _) => FILE_PATH,
            (Self::HostIn, _) => WEB_URL,
            (_, Lookup::Value(operand)) => operand.element_type_name(),
            _ => STRING,
        }
    }

    /// Whether the relation holds, however a server reads the two sides.
    pub(super) fn holds(
        self,
        test: &Test,
        value: &Value<'_>,
        operand: &Value<'_>,
        from_call: FromCall,
    ) -> Result<bool, Mismatch> {
        match (self, value) {
            (Self::NotEqual, _) => Ok(!Self::Equal.holds(test, value, operand, from_call)?),
            (Self::NotIn, _) => Ok(!Self::In.holds(test, value, operand, from_call)?),
            (Self::Contains, Value::List(_))
                if !matches!(operand, Value::List(_) | Value::Other(_)) =>
            {
                let equals_operand = |item| Self::Equal.holds(test, &item, operand, from_call);
                let found = any(value.each().map(equals_operand));
                found.map_err(|mismatch| match mismatch {
                    Mismatch::Ambiguous(_) => mismatch,
                    _ => Mismatch::Value("a list whose elements are all of the expected type"),
                })
            }
            (Self::MaxLength | Self::HostIn, _) => {
                self.holds_resolved(test, value, operand, from_call)
            }
            (_, Value::Text(own)) if from_call.value && !own.is_ascii() => {
                let holds = self.holds_resolved(test, value, operand, from_call)?;
                if !holds && self.may_hold_once_composed(test, own, operand, from_call) {
                    return Err(Mismatch::Ambiguous(SAME_SPELLING));
                }
                Ok(holds)
            }
            _ => self.holds_resolved(test, value, operand, from_call),
        }
    }

    /// Whether the relation may hold for a server that takes `é` and `e` with an accent for one
    /// letter.
    fn may_hold_once_composed(
        self,
        test: &Test,
        own: &str,
        operand: &Value<'_>,
        from_call: FromCall,
    ) -> bool {
        let own_composed = composed(own);
        for item in operand.each() {
            let Value::Text(item) = item else {
                continue;
            };
            let item_composed = composed(&item);
            if own_composed == own && item_composed == item {
                continue;
            }
            let value = Value::text(&own_composed);
            let operand = Value::text(&item_composed);
            let outcome = self.holds_resolved(test, &value, &operand, from_call);
            if !matches!(outcome, Ok(false)) {
                return true;
            }
        }
        false
    }

    /// Whether the relation holds for each path that these very characters may be resolved to.
    fn holds_resolved(
        self,
        test: &Test,
        value: &Value<'_>,
        operand: &Value<'_>,
        from_call: FromCall,
    ) -> Result<bool, Mismatch> {
        match (self, value) {
            (Self::Under | Self::HostIn, _) => self.holds_literally(test, value, operand),
            (_, Value::Text(own)) if !test.as_number && (from_call.value || from_call.operand) => {
                let holds = |own: &str| self.holds_of_text(test, own, operand, from_call);
                if !from_call.value {
                    return holds(own);
                }
                let verdict = in_every_reading(own, &holds);
                // Two strings that are spelled alike are also resolved alike.
                if verdict.is_err()
                    && matches!(self, Self::Equal | Self::In)
                    && matches!(self.holds_literally(test, value, operand), Ok(true))
                {
                    return Ok(true);
                }
                verdict
            }
            _ => self.holds_literally(test, value, operand),
        }
    }

    /// Compares one reading of a string with every reading of the operand.
    fn holds_of_text(
        self,
        test: &Test,
        own: &str,
        operand: &Value<'_>,
        from_call: FromCall,
    ) -> Result<bool, Mismatch> {
        let holds = |operand: &Value<'_>| {
            if self.holds_literally(test, &Value::text(own), operand)? {
                Ok(true)
            } else if test.may_name_path
                && self.may_hold_from_some_folder(test, own, operand, from_call)
            {
                Err(Mismatch::Ambiguous(PLAIN_PATH))
            } else {
                Ok(false)
            }
        };
        let holds_of_item = |item: &Value<'_>| match item {
            Value::Text(item) if item != own => {
                in_every_reading(item, &|item| holds(&Value::text(item)))
            }
            _ => holds(item),
        };
        if !from_call.operand {
            return holds(operand);
        }
        match operand {
            Value::List(_) if matches!(self, Self::In | Self::Prefix | Self::Suffix) => {
                any(operand.each().map(|item| match item {
                    Value::List(_) => Err(Mismatch::Operand(SCALAR)),
                    _ => holds_of_item(&item),
                }))
            }
            _ => holds_of_item(operand),
        }
    }

    /// Whether an argument on either side may be a relative path that resolves to a match.
    fn may_hold_from_some_folder(
        self,
        test: &Test,
        own: &str,
        operand: &Value<'_>,
        from_call: FromCall,
    ) -> bool {
        let position = match self {
            Self::Equal | Self::In => Position::Whole,
            Self::Prefix => Position::Start,
            Self::Suffix => Position::End,
            Self::Contains => Position::Anywhere,
            _ => return false,
        };
        let own = if test.ignore_case {
            fold(own)
        } else {
            Cow::Borrowed(own)
        };
        let relative = RelativePath::of(&own).filter(|_| from_call.value);
        for item in operand.each() {
            let Some(item) = text(test, &item) else {
                continue;
            };
            if relative.is_some_and(|relative| relative.may_match(&item, position)) {
                return true;
            }
            if from_call.operand
                && position == Position::Whole
                && RelativePath::of(&item)
                    .is_some_and(|relative| relative.may_match(&own, position))
            {
                return true;
            }
        }
        false
    }

    /// Whether the relation holds for the two sides exactly as they are written.
    fn holds_literally(
        self,
        test: &Test,
        value: &Value<'_>,
        operand: &Value<'_>,
    ) -> Result<bool, Mismatch> {
        let order = |holds| compare(test, value, operand, holds);
        let own_text = |expected| text(test, value).ok_or(Mismatch::Value(expected));
        match self {
            Self::Equal => equal(test, value, operand),
            Self::NotEqual => Ok(!equal(test, value, operand)?),
            Self::In => any(operand.each().map(|item| equal(test, value, &item))),
            Self::NotIn => Ok(!Self::In.holds_literally(test, value, operand)?),
            Self::Above => order(Ordering::is_gt),
            Self::AtLeast => order(Ordering::is_ge),
            Self::Below => order(Ordering::is_lt),
            Self::AtMost => order(Ordering::is_le),
            Self::Prefix => {
                let own = own_text(STRING)?;
                any_text(test, operand, &|start| Ok(own.starts_with(start)))
            }
            Self::Suffix => {
                let own = own_text(STRING)?;
                any_text(test, operand, &|end| Ok(own.ends_with(end)))
            }
            Self::MaxLength => is_within_length(test, value, operand),
            Self::Contains => match operand {
                Value::List(_) | Value::Other(_) => Err(Mismatch::Operand(SCALAR)),
                Value::Text(_) => {
                    let own = own_text("a string or a list")?;
                    any_text(test, operand, &|part| Ok(own.contains(part)))
                }
                _ => Err(Mismatch::Value("a list")),
            },
            Self::Under => is_under(test, value, operand),
            Self::HostIn => is_on_host(test, value, operand),
        }
    }
}

fn is_within_length(test: &Test, value: &Value<'_>, limit: &Value<'_>) -> Result<bool, Mismatch> {
    let length = match value {
        Value::Text(text) => text.chars().count(),
        Value::List(_) => value.each().count(),
        _ => return Err(Mismatch::Value("a string or a list")),
    };
    let length = length.to_string();
    let length = Decimal::parse(&length).ok_or(Mismatch::Value(NUMBER))?;
    compare(test, &Value::Number(length), limit, Ordering::is_le)
}

fn is_under(test: &Test, value: &Value<'_>, folders: &Value<'_>) -> Result<bool, Mismatch> {
    let path = text(test, value).ok_or(Mismatch::Value(FILE_PATH))?;
    let segments = absolute_segments(&path).ok_or(Mismatch::Value(FILE_PATH))?;
    any_text(test, folders, &|parent| {
        let parent = absolute_segments(parent).ok_or(Mismatch::Operand(FILE_PATH))?;
        Ok(segments.starts_with(&parent))
    })
}

fn is_on_host(test: &Test, value: &Value<'_>, hosts: &Value<'_>) -> Result<bool, Mismatch> {
    let Value::Text(url) = value else {
        return Err(Mismatch::Value(WEB_URL));
    };
    let destination = destination_of(url).ok_or(Mismatch::Value(WEB_URL))?;
    any_text(test, hosts, &|entry| {
        let pattern = HostPattern::parse(entry).ok_or(Mismatch::Operand("a host"))?;
        pattern
            .matches(&destination)
            .ok_or(Mismatch::Ambiguous("a URL whose port is not 0"))
    })
}

/// Whether `holds` is true of some string in `operand`. An empty string is a mismatch: every text
/// starts with, ends with and contains it, so an empty claim proves nothing.
fn any_text(
    test: &Test,
    operand: &Value<'_>,
    holds: &dyn Fn(&str) -> Result<bool, Mismatch>,
) -> Result<bool, Mismatch> {
    any(operand.each().map(|item| match text(test, &item) {
        Some(text) if !text.is_empty() => holds(&text),
        _ => Err(Mismatch::Operand(SOME_TEXT)),
    }))
}

/// True if any outcome is true; otherwise the last mismatch, if there is one.
fn any(outcomes: impl Iterator<Item = Result<bool, Mismatch>>) -> Result<bool, Mismatch> {
    let mut so_far = Ok(false);
    for outcome in outcomes {
        match outcome {
            Ok(true) => return outcome,
            Ok(false) => {}
            Err(_) => so_far = outcome,
        }
    }
    so_far
}

/// The result for `text`, if it is the same for each path that a server may resolve it to.
pub(super) fn in_every_reading(
    text: &str,
    holds: &dyn Fn(&str) -> Result<bool, Mismatch>,
) -> Result<bool, Mismatch> {
    let as_written = holds(text)?;
    // A reading that cannot be evaluated counts as one that disagrees.
    let matches = |reading: &str| holds(reading).unwrap_or(!as_written);
    let test = TextTest {
        matches: &matches,
        as_written,
    };
    if test.is_same_resolved(text) {
        Ok(as_written)
    } else {
        Err(Mismatch::Ambiguous(PLAIN_PATH))
    }
}

fn compare(
    test: &Test,
    value: &Value<'_>,
    operand: &Value<'_>,
    holds: fn(Ordering) -> bool,
) -> Result<bool, Mismatch> {
    let operand = operand
        .number(test.as_number)
        .ok_or(Mismatch::Operand(NUMBER))?;
    let value = value
        .number(test.as_number)
        .ok_or(Mismatch::Value(NUMBER))?;
    value
        .compare(&operand, holds)
        .ok_or(Mismatch::Ambiguous(ROUNDED_ALIKE))
}

fn equal(test: &Test, value: &Value<'_>, operand: &Value<'_>) -> Result<bool, Mismatch> {
    match (value, operand) {
        (_, Value::List(_) | Value::Other(_)) => Err(Mismatch::Operand(SCALAR)),
        _ if test.as_number => compare(test, value, operand, Ordering::is_eq),
        (Value::Text(left), Value::Text(right)) if test.ignore_case => {
            Ok(eq_ignore_case(left, right))
        }
        (Value::Text(left), Value::Text(right)) => Ok(left == right),
        (Value::Number(_), Value::Number(_)) => compare(test, value, operand, Ordering::is_eq),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        _ => Err(Mismatch::Value(operand.type_name())),
    }
}

/// A string's text, folded if the test ignores case.
fn text<'v>(test: &Test, value: &'v Value<'_>) -> Option<Cow<'v, str>> {
    match value {
        Value::Text(text) if test.ignore_case => Some(fold(text)),
        Value::Text(text) => Some(Cow::Borrowed(text)),
        _ => None,
    }
}
