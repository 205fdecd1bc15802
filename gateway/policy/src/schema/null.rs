//! The ways in which a schema offers `null`. Most of them mean nothing to a validator.

use mcp_pep_wire::json::{Kind, Value};

/// Whether the schema's author says, in any of the usual ways, that the value may be null.
pub(super) fn is_offered(schema: Value<'_>) -> bool {
    let defaults_to_null = schema.get("default").is_some_and(is_null)
        && schema.get("nullable").map(Value::raw) != Some("false");
    defaults_to_null
        || is_flagged(schema)
        || has_null_type(schema)
        || schema.get("const").is_some_and(is_null)
        || list(schema, "enum").any(is_null)
        || list(schema, "allOf").any(is_flagged)
        || list(schema, "anyOf").any(is_offered)
        || list(schema, "oneOf").any(is_offered)
}

/// Whether a validator is sure to accept null under this schema as it is written.
pub(super) fn is_accepted(schema: Value<'_>) -> bool {
    schema.members().all(|(keyword, value)| match &*keyword {
        "type" => has_null_type(schema),
        "const" => is_null(value),
        "enum" => value.elements().any(is_null),
        "anyOf" => value
            .elements()
            .any(|branch| has_null_type(branch) && is_accepted(branch)),
        "$ref" | "$dynamicRef" | "$recursiveRef" | "allOf" | "oneOf" | "not" | "if" => false,
        _ => true,
    })
}

/// OpenAPI 3.0 has `nullable`, and Swagger has `x-nullable`.
fn is_flagged(schema: Value<'_>) -> bool {
    ["nullable", "x-nullable"]
        .iter()
        .any(|keyword| schema.get(keyword).map(Value::raw) == Some("true"))
}

fn has_null_type(schema: Value<'_>) -> bool {
    schema.get("type").is_some_and(|names| {
        let mut names = names.elements().chain([names]);
        names.any(|name| name.text().as_deref() == Some("null"))
    })
}

fn is_null(value: Value<'_>) -> bool {
    value.kind() == Kind::Null
}

fn list<'a>(schema: Value<'a>, keyword: &str) -> impl Iterator<Item = Value<'a>> {
    schema.get(keyword).into_iter().flat_map(Value::elements)
}
