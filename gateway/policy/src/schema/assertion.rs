//! The keywords that test a value and hold no subschema: which are well formed, and what they mean.

use mcp_pep_wire::json::{Kind, Value};
use serde_json::{Value as Tree, json};

use super::TYPES;
use super::instance::rounded;

/// Why a part of a schema is skipped. It completes a sentence that starts with the part.
pub(super) type Flaw = &'static str;

const RANGES: [(&str, &str); 4] = [
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
];

/// The keyword's value in draft 2020-12, or `None` if it asserts nothing. `schema` is the object
/// that has it.
pub(super) fn translate(
    schema: Value<'_>,
    keyword: &str,
    value: Value<'_>,
) -> Result<Option<Tree>, Flaw> {
    let translated = match keyword {
        "type" | "enum" | "const" if values_contradict_type(schema) => {
            return Err("cannot be met, since no value of `enum` or `const` has the stated `type`");
        }
        _ if is_in_empty_range(schema, keyword) => {
            return Err("cannot be met, since the lower limit is above the upper one");
        }
        "type" => json!(type_names(value).ok_or("is not a JSON type")?),
        "enum" if value.elements().next().is_none() => return Err("is not a list of values"),
        "enum" | "const" => rounded(value),
        "exclusiveMinimum" | "exclusiveMaximum" if value.raw() == "false" => return Ok(None),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            let number = Some(rounded(value)).filter(Tree::is_number);
            number.ok_or("is not a number")?
        }
        "multipleOf" => {
            let is_positive = |number: &Tree| number.as_f64().is_some_and(|number| number > 0.0);
            let number = Some(rounded(value)).filter(is_positive);
            number.ok_or("is not a positive number")?
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => json!(count(value).ok_or("is not a count")?),
        "uniqueItems" if value.kind() == Kind::Bool => rounded(value),
        "uniqueItems" => return Err("is neither true nor false"),
        "required" if value.raw() == "false" => return Ok(None),
        "required" => json!(names(value).ok_or("is not a list of names")?),
        _ => return Ok(None),
    };
    Ok(Some(translated))
}

/// The strings of a list that has nothing else, each once.
pub(super) fn names(list: Value<'_>) -> Option<Vec<String>> {
    let names = list.elements().map(|name| name.text().map(String::from));
    let mut names: Vec<_> = names.collect::<Option<_>>()?;
    let mut seen = foldhash::HashSet::default();
    names.retain(|name| seen.insert(name.clone()));
    (list.kind() == Kind::Array).then_some(names)
}

/// The names under `type`, if all of them are JSON's types.
pub(super) fn type_names(value: Value<'_>) -> Option<Vec<String>> {
    let names = match value.text() {
        Some(name) => vec![name.into_owned()],
        None => names(value)?,
    };
    let are_known = names.iter().all(|name| TYPES.contains(&name.as_str()));
    (are_known && !names.is_empty()).then_some(names)
}

fn count(value: Value<'_>) -> Option<u64> {
    let number = rounded(value).as_f64()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

/// Some serialisers write 0 for an upper limit that is not set.
fn is_in_empty_range(schema: Value<'_>, keyword: &str) -> bool {
    let limit = |keyword| rounded(schema.get(keyword)?).as_f64();
    RANGES.iter().any(|&(lower, upper)| {
        (keyword == lower || keyword == upper)
            && matches!((limit(lower), limit(upper)), (Some(least), Some(most)) if least > most)
    })
}

/// Servers write `type: integer, enum: ["1"]`, or put a list's `enum` beside `items`.
fn values_contradict_type(schema: Value<'_>) -> bool {
    let Some(types) = schema.get("type").and_then(type_names) else {
        return false;
    };
    let values: Vec<_> = match (schema.get("enum"), schema.get("const")) {
        (Some(list), _) => list.elements().collect(),
        // A null under `const` offers null, whatever the type.
        (None, Some(value)) if value.kind() != Kind::Null => vec![value],
        (None, _) => return false,
    };
    let has_stated_type = |value: Value<'_>| {
        types.iter().any(|name| match value.kind() {
            Kind::Null => name == "null",
            Kind::Bool => name == "boolean",
            Kind::Number => name == "number" || name == "integer",
            Kind::String => name == "string",
            Kind::Array => name == "array",
            Kind::Object => name == "object",
        })
    };
    !values.is_empty() && !values.into_iter().any(has_stated_type)
}
