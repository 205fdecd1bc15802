//! Canonical JSON, for comparing and hashing values.

use std::borrow::Cow;

use super::{Kind, Value, write_quoted};
use crate::Decimal;

/// Appends one spelling for all texts of the same value: keys sorted, and numbers exact.
pub fn write_canonical(out: &mut String, value: Value<'_>) {
    match value.kind() {
        Kind::Object => write_canonical_members(out, value.members().collect()),
        Kind::Array => {
            out.push('[');
            for (index, element) in value.elements().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_canonical(out, element);
            }
            out.push(']');
        }
        Kind::String => write_quoted(out, &value.text().unwrap_or_default()),
        Kind::Number => match Decimal::parse(value.raw()) {
            Some(number) => out.push_str(&number.compact()),
            None => out.push_str(value.raw()),
        },
        Kind::Bool | Kind::Null => out.push_str(value.raw()),
    }
}

/// Appends the canonical spelling of an object that has these members.
pub fn write_canonical_members(out: &mut String, mut members: Vec<(Cow<'_, str>, Value<'_>)>) {
    members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    out.push('{');
    for (index, (key, member)) in members.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write_quoted(out, &key);
        out.push(':');
        write_canonical(out, member);
    }
    out.push('}');
}
