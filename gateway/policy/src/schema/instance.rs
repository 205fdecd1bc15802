//! JSON in the form that the schema validator takes, which stores a number as a 64-bit integer or
//! a double.

use std::cmp::Ordering;

use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::{Kind, Value};
use serde_json::Value as Tree;

/// The largest double that is not an integer: 2^52 - 0.5.
const MAX_FRACTIONAL: f64 = 4_503_599_627_370_495.5;

/// The value with each number rounded as most servers round it.
pub(super) fn rounded(value: Value<'_>) -> Tree {
    tree(value, &mut nearest)
}

/// The arguments as [`rounded`] gives them and, if that changed a number, also as a server with
/// exact numbers would validate them against `schema`.
pub(super) fn readings(arguments: Value<'_>, schema: Value<'_>) -> (Tree, Option<Tree>) {
    let mut is_changed = false;
    let rounded = tree(arguments, &mut |text| {
        let number = nearest(text);
        is_changed |= substitute(text, &number).is_some();
        number
    });
    if !is_changed {
        return (rounded, None);
    }
    // The schema's own numbers are rounded too, so an argument that equals one must be rounded
    // alike.
    let mut in_schema = Vec::new();
    tree(schema, &mut |text| {
        in_schema.extend(Decimal::parse(text));
        Tree::Null
    });
    in_schema.sort_unstable();
    let exact = tree(arguments, &mut |text| {
        let number = nearest(text);
        if Decimal::parse(text).is_some_and(|exact| in_schema.binary_search(&exact).is_ok()) {
            return number;
        }
        substitute(text, &number).unwrap_or(number)
    });
    (rounded, Some(exact))
}

fn nearest(text: &str) -> Tree {
    text.parse().map_or(Tree::Null, Tree::Number)
}

/// A number that a schema treats as it would treat the exact value of `text`, unless `nearest` is
/// one. The next double on the exact value's side passes and fails the same bounds.
fn substitute(text: &str, nearest: &Tree) -> Option<Tree> {
    let is_short = text.len() <= 15 && !text.contains(['e', 'E']);
    if is_short || nearest.is_i64() || nearest.is_u64() {
        return None;
    }
    let double: f64 = text.parse().ok()?;
    let Some(exact) = Decimal::parse(text) else {
        let within_range = double.abs().clamp(0.0_f64.next_up(), f64::MAX);
        return Some(within_range.copysign(double).into());
    };
    if double.abs() > MAX_FRACTIONAL && !exact.is_integer() {
        return Some(MAX_FRACTIONAL.copysign(double).into());
    }
    if exact.is_rounded_integer()
        && let Ok(integer) = exact.to_string().parse::<i128>()
        && let Some(integer) = serde_json::Number::from_i128(integer)
    {
        return Some(integer.into());
    }
    match exact.cmp(&Decimal::parse(&format!("{double:e}"))?) {
        Ordering::Less => Some(double.next_down().into()),
        Ordering::Equal => None,
        Ordering::Greater => Some(double.next_up().into()),
    }
}

/// Built from the strict parse, so that the validator sees what the rules saw.
fn tree<'a>(value: Value<'a>, number: &mut impl FnMut(&'a str) -> Tree) -> Tree {
    match value.kind() {
        Kind::Null => Tree::Null,
        Kind::Bool => (value.raw() == "true").into(),
        Kind::Number => number(value.raw()),
        Kind::String => value.text().unwrap_or_default().into(),
        Kind::Array => value
            .elements()
            .map(|element| tree(element, number))
            .collect(),
        Kind::Object => value
            .members()
            .map(|(key, member)| (key, tree(member, number)))
            .collect(),
    }
}
