//! Loading the detectors that `redact` and `finds` name.

use regex::Regex;

use crate::detect::Detector;
use crate::keys;
use crate::redact::{Expression, Matcher};
use crate::yaml::{Node, Problem, Shape};

pub(super) const MATCHERS: Shape = Shape::List(&Shape::Either(&[
    Shape::Word(&Detector::NAMES),
    Shape::Map(&EXPRESSION_KEYS),
]));

keys! {
    pub(super) EXPRESSION_KEYS {
        name (required): Text, "What a match is called, as in [REDACTED:name].";
        matches (required): Text, "A regular expression, which may match anywhere in a string.";
    }
}

pub(super) fn matchers(node: &Node<'_>) -> Result<Vec<Matcher>, Problem> {
    if node.is_map() {
        return Ok(vec![expression(node)?]);
    }
    node.each(|item| {
        if item.is_map() {
            expression(item)
        } else {
            detector(item)
        }
    })
}

fn detector(node: &Node<'_>) -> Result<Matcher, Problem> {
    let name = node.one_of("detector", &Detector::NAMES)?;
    let detector = Detector::ALL.into_iter().find(|known| known.name() == name);
    detector
        .map(Matcher::Detector)
        .ok_or_else(|| node.problem("unknown detector"))
}

fn expression(node: &Node<'_>) -> Result<Matcher, Problem> {
    let fields = node.fields(&EXPRESSION_KEYS)?;
    let pattern = fields.need("matches")?;
    let regex = Regex::new(pattern.text()?).map_err(|error| regex_problem(pattern, &error))?;
    if regex.is_match("") {
        return Err(pattern
            .problem("this expression matches an empty text")
            .hint("write `+` where it has `*`"));
    }
    Ok(Matcher::Expression {
        name: super::name(&fields)?,
        expression: Expression::new(regex),
    })
}

pub(super) fn regex_problem(node: &Node<'_>, error: &regex::Error) -> Problem {
    let error = error.to_string();
    let last_line = error.lines().last().unwrap_or_default();
    let cause = last_line.trim_start_matches("error: ");
    node.problem(format!("this is not a regular expression: {cause}"))
}
