//! Canonical JSON, for comparing and hashing values.

use std::borrow::Cow;

use super::{Kind, Value, write_quoted};
use crate::Decimal;

/// Gives the text of a number, from its value and from the text that it came in.
type NumberSpelling = fn(&Decimal<'_>, &str) -> String;

/// Appends one spelling for all texts of the same value: keys sorted, and numbers exact.
pub fn write_canonical(out: &mut String, value: Value<'_>) {
    write_value(out, value, canonical_number);
}

/// Appends the canonical spelling of an object that has these members.
pub fn write_canonical_members(out: &mut String, members: Vec<(Cow<'_, str>, Value<'_>)>) {
    write_members(out, members, canonical_number);
}

/// As [`write_canonical_members`], for a person to read. A number whose canonical spelling has an
/// exponent stays as it was written, so that an id of 25 digits is shown whole.
pub fn write_readable_members(out: &mut String, members: Vec<(Cow<'_, str>, Value<'_>)>) {
    write_members(out, members, readable_number);
}

fn canonical_number(number: &Decimal<'_>, _written: &str) -> String {
    number.compact()
}

fn readable_number(number: &Decimal<'_>, written: &str) -> String {
    let canonical = number.compact();
    if canonical.contains('e') {
        return written.to_owned();
    }
    canonical
}

fn write_value(out: &mut String, value: Value<'_>, spell: NumberSpelling) {
    match value.kind() {
        Kind::Object => write_members(out, value.members().collect(), spell),
        Kind::Array => {
            out.push('[');
            for (index, element) in value.elements().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_value(out, element, spell);
            }
            out.push(']');
        }
        Kind::String => write_quoted(out, &value.text().unwrap_or_default()),
        Kind::Number => match Decimal::parse(value.raw()) {
            Some(number) => out.push_str(&spell(&number, value.raw())),
            None => out.push_str(value.raw()),
        },
        Kind::Bool | Kind::Null => out.push_str(value.raw()),
    }
}

fn write_members(
    out: &mut String,
    mut members: Vec<(Cow<'_, str>, Value<'_>)>,
    spell: NumberSpelling,
) {
    members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    out.push('{');
    for (index, (key, member)) in members.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write_quoted(out, &key);
        out.push(':');
        write_value(out, member, spell);
    }
    out.push('}');
}
