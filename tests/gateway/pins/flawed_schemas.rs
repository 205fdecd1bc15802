//! Schemas with parts that cannot be checked, and the ways in which a schema offers null.

use serde_json::{Value, json};

use crate::support::*;

/// The schema of the argument `x`, the values that must pass, and those that must not.
type Case = (Value, Value, Value);

/// Pins a tool for each case, tries its values, and returns what `pin` printed.
async fn try_cases(cases: &[Case], root: Value) -> String {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    for (index, (schema, ..)) in cases.iter().enumerate() {
        let whole = merged(
            json!({ "properties": { "x": schema, "n": { "type": "integer" } } }),
            &root,
        );
        pinned.add("tools", tool_definition(&format!("t{index}"), whole));
    }
    let shown = pinned.pin().await;
    let (_gateway, agent) = pinned.serve().await;
    for (index, (schema, good, bad)) in cases.iter().enumerate() {
        let tool = format!("t{index}");
        for (values, expected) in [(good, "ok"), (bad, "invalid_arguments")] {
            for value in values.as_array().unwrap() {
                let response = agent.call(&tool, json!({ "x": value })).await;
                assert_eq!(response.reason(), expected, "{value} under {schema}");
            }
        }
        let response = agent.call(&tool, json!({ "n": "one" })).await;
        assert_eq!(response.reason(), "invalid_arguments", "beside {schema}");
    }
    shown
}

#[tokio::test]
async fn only_the_part_that_cannot_be_checked_is_skipped_and_pin_names_it() {
    let text = |flaw: Value| merged(json!({ "type": "string", "maxLength": 3 }), &flaw);
    let object = |flaw: Value| merged(json!({ "type": "object" }), &flaw);
    let mut cases = vec![
        (
            json!({ "minimum": 1, "exclusiveMinimum": true }),
            json!([2]),
            json!([0]),
            "exclusiveMinimum",
        ),
        (
            json!({ "items": { "maximum": 1, "exclusiveMaximum": true } }),
            json!([[0]]),
            json!([[2]]),
            "items/exclusiveMaximum",
        ),
        (
            json!({ "type": "int", "maximum": 5 }),
            json!([1]),
            json!([6]),
            "type",
        ),
        (
            json!({ "type": "integer", "enum": ["1"] }),
            json!([1, "1"]),
            json!([]),
            "enum",
        ),
        (
            object(json!({ "properties": { "a": "string" }, "additionalProperties": false })),
            json!([{ "a": 1 }]),
            json!([{ "b": 1 }]),
            "properties/a",
        ),
        (
            object(json!({ "required": ["a"], "additionalProperties": false })),
            json!([{ "a": 1 }, {}]),
            json!([{ "b": 1 }]),
            "required/0",
        ),
        (
            json!({ "type": "integer", "minimum": 1, "maximum": 0 }),
            json!([5]),
            json!(["5"]),
            "maximum",
        ),
        (
            json!({ "type": "string", "const": 5 }),
            json!([5, "5"]),
            json!([]),
            "const",
        ),
    ];
    let flaws = [
        ("$ref", json!("#/$defs/missing")),
        ("$ref", json!("#nowhere")),
        ("$ref", json!(7)),
        ("pattern", json!("^[\\w-.]+$")),
        ("pattern", json!("^[[:alpha:].]+$")),
        ("pattern", json!("\\Aa.b\\Z")),
        ("pattern", json!("/^a.b$/")),
        ("pattern", json!("/a.b$/i")),
        ("pattern", json!("^\\<?a.b\\>?$")),
        ("pattern", json!("(a")),
        ("required", json!(true)),
        ("minLength", json!("1")),
        ("minLength", json!(-1)),
        ("multipleOf", json!(0)),
        ("enum", json!([])),
        ("anyOf", json!([])),
        ("allOf", json!({})),
        ("properties", json!(["a"])),
    ];
    for (keyword, value) in flaws {
        cases.push((
            text(json!({ keyword: value })),
            json!(["a.b"]),
            json!(["a.bc", 1]),
            keyword,
        ));
    }
    let (cases, parts): (Vec<_>, Vec<_>) = cases
        .into_iter()
        .map(|(schema, good, bad, part)| ((schema, good, bad), part))
        .unzip();
    let shown = try_cases(&cases, json!({})).await;
    for (index, part) in parts.iter().enumerate() {
        assert_says(
            &shown,
            &[&format!("tool t{index}: `#/properties/x/{part}` ")],
        );
    }
    assert!(!shown.contains("second look"), "{shown}");
}

#[tokio::test]
async fn a_closed_object_admits_the_members_that_the_rest_of_its_schema_requires() {
    let having =
        |name: &str| json!({ "properties": { name: { "type": "integer" } }, "required": [name] });
    let close = |schema| merged(schema, &json!({ "additionalProperties": false }));
    let cases = [
        (
            json!({ "allOf": [close(having("a")), close(having("b"))] }),
            json!([{ "a": 1, "b": 1 }]),
            json!([{ "a": 1 }, { "a": 1, "b": "1" }, { "a": 1, "b": 1, "c": 1 }]),
        ),
        (
            close(json!({ "$ref": "#/$defs/a" })),
            json!([{ "a": 1 }]),
            json!([{ "a": "1" }, { "a": 1, "c": 1 }]),
        ),
        (
            close(json!({ "oneOf": [having("a"), having("b")] })),
            json!([{ "a": 1 }, { "b": 1 }]),
            json!([{}, { "a": 1, "c": 1 }]),
        ),
        // One branch can be met here, so the schema stands as it is written.
        (
            close(json!({ "properties": { "a": true }, "anyOf": [having("a"), having("b")] })),
            json!([{ "a": 1 }]),
            json!([{ "b": 1 }]),
        ),
    ];
    let shown = try_cases(&cases, json!({ "$defs": { "a": having("a") } })).await;
    assert_says(
        &shown,
        &["tool t0: `#/properties/x/allOf/1/additionalProperties` forbids"],
    );
    assert!(!shown.contains("tool t3: "), "{shown}");
}

#[tokio::test]
async fn a_format_is_not_checked_and_so_never_makes_a_schema_stricter() {
    let text = |format| json!({ "type": "string", "format": format });
    let cases = [
        (
            json!({ "oneOf": [text("date"), text("date-time")] }),
            json!(["2026-01-31"]),
            json!([1]),
        ),
        (json!({ "not": text("email") }), json!(["a"]), json!([])),
    ];
    assert!(!try_cases(&cases, json!({})).await.contains("not checked"));
}

#[tokio::test]
async fn other_spellings_of_a_valid_schema_are_checked_whole() {
    let number = json!({ "type": "number" });
    let cases = [
        (
            json!({ "items": [number], "additionalItems": false }),
            json!([[1]]),
            json!([["a"], [1, 2]]),
        ),
        (
            json!({ "type": "array", "items": null, "enum": null, "title": 5 }),
            json!([[1]]),
            json!([1]),
        ),
        (
            json!({ "type": "object", "properties": [], "required": ["a", "a"] }),
            json!([{ "a": 1 }]),
            json!([{}]),
        ),
        (
            json!({ "minimum": 1, "exclusiveMinimum": false }),
            json!([1]),
            json!([0]),
        ),
        (
            json!({ "$ref": "#/components/a~1b%20c" }),
            json!([1]),
            json!(["a"]),
        ),
        (json!({ "$ref": "#small" }), json!([1]), json!([9])),
        (json!({ "$ref": "Big" }), json!([9]), json!([1])),
        (
            json!({ "properties": { "id": { "readOnly": true } }, "required": ["id", "a"] }),
            json!([{ "a": 1 }]),
            json!([{}]),
        ),
    ];
    let root = json!({
        "$schema": "https://spec.openapis.org/oas/3.1/dialect/base",
        "components": { "a/b c": number },
        "$defs": {
            "small": { "$anchor": "small", "maximum": 5 },
            "big": { "$id": "Big", "minimum": 5 },
            "unused": { "type": "int", "$ref": "#/missing" },
        },
    });
    assert!(!try_cases(&cases, root).await.contains("not checked"));

    let draft_4 = [
        (
            json!({ "minimum": 1, "exclusiveMinimum": true }),
            json!([2]),
            json!([1]),
        ),
        (json!({ "exclusiveMinimum": 1 }), json!([2]), json!([1])),
        (
            json!({ "$ref": "#/properties/n", "type": "string" }),
            json!([1]),
            json!(["a"]),
        ),
    ];
    let root = json!({ "$schema": "http://json-schema.org/draft-04/schema#" });
    assert!(!try_cases(&draft_4, root).await.contains("not checked"));
}

#[tokio::test]
async fn skipping_a_part_never_makes_a_schema_stricter() {
    let unknown = json!({ "$ref": "#/missing" });
    let number = json!({ "type": "number" });
    let cases = [
        (
            json!({ "not": { "anyOf": [unknown, { "const": 1 }] } }),
            json!([2]),
            json!([1]),
        ),
        (
            json!({ "oneOf": [{ "type": "string", "pattern": "(" }, { "type": "string" }, number, { "const": 1 }] }),
            json!(["a", 2]),
            json!([1, true]),
        ),
        (
            json!({ "if": { "type": "number", "allOf": [unknown] }, "then": false, "else": { "type": "string" } }),
            json!([1, "a"]),
            json!([true]),
        ),
        (
            json!({ "patternProperties": { "(": number, "^n": number }, "additionalProperties": false }),
            json!([{ "a": 1 }]),
            json!([{ "n": "a" }]),
        ),
        (
            json!({ "allOf": [unknown], "unevaluatedProperties": false, "unevaluatedItems": false }),
            json!([{ "a": 1 }, [1]]),
            json!([]),
        ),
        (
            json!({ "contains": unknown, "maxContains": 1 }),
            json!([[1, 2]]),
            json!([[]]),
        ),
        (
            json!({ "prefixItems": {}, "items": false, "maxItems": 1 }),
            json!([[1]]),
            json!([[1, 2]]),
        ),
        (
            json!({ "not": { "$ref": "#/$defs/tree" } }),
            json!([["a"]]),
            json!([]),
        ),
    ];
    let tree = json!({ "items": { "anyOf": [{ "$ref": "#/$defs/tree" }] }, "pattern": "(" });
    try_cases(&cases, json!({ "$defs": { "tree": tree } })).await;
}

#[tokio::test]
async fn null_is_forwarded_however_the_schema_offers_it() {
    let string = json!({ "type": "string" });
    let offers = [
        json!({ "type": "string", "default": null }),
        json!({ "type": "string", "nullable": true }),
        json!({ "type": "string", "x-nullable": true }),
        json!({ "type": "string", "enum": ["a", null] }),
        json!({ "type": ["string", "null"], "enum": ["a"] }),
        json!({ "type": "string", "anyOf": [string, { "type": "null" }] }),
        json!({ "oneOf": [{ "enum": ["a", null] }, { "type": "null" }] }),
        json!({ "$ref": "#/$defs/string", "default": null }),
        json!({ "allOf": [{ "$ref": "#/$defs/string" }, { "nullable": true }] }),
    ];
    let mut cases: Vec<_> = offers
        .map(|schema| (schema, json!([null, "a"]), json!([1])))
        .into();
    let optional = json!({ "type": "string", "default": null });
    cases.extend([
        (
            json!({ "items": { "properties": { "a": optional } } }),
            json!([[{ "a": null }]]),
            json!([[{ "a": 1 }]]),
        ),
        (json!({ "not": optional }), json!([null]), json!(["a"])),
        (string.clone(), json!(["a"]), json!([null])),
        (
            json!({ "type": "string", "default": "a" }),
            json!(["a"]),
            json!([null]),
        ),
    ]);
    let shown = try_cases(&cases, json!({ "$defs": { "string": string } })).await;
    assert!(!shown.contains("not checked"), "{shown}");
}

#[tokio::test]
async fn a_rule_stays_strict_about_an_argument_that_is_null_or_partly_checked() {
    let policy = "
rules:
  - { name: work, effect: allow, tools: [work] }
  - { name: small, effect: allow, tools: [pay], when: { args.amount: { lte: 10 } } }
";
    let pinned = PinnedEnv::before_pinning(policy).await;
    let amount = json!({ "type": "int", "minimum": 0, "exclusiveMinimum": true, "default": null });
    pinned.set("/tools/1/inputSchema/properties/amount", amount);
    pinned.pin().await;
    let (_gateway, agent) = pinned.serve().await;
    let cases = [
        (json!(5), "ok"),
        (json!(11), "policy_denied"),
        (json!(-1), "invalid_arguments"),
        (json!("5"), "invalid_arguments"),
        (json!(null), "invalid_arguments"),
    ];
    for (amount, reason) in cases {
        let response = agent.call("pay", json!({ "amount": amount })).await;
        assert_eq!(response.reason(), reason, "{amount}");
    }
}

#[tokio::test]
async fn schemas_that_are_very_deep_or_only_refer_to_themselves_are_callable() {
    let nested = |levels, wrap: fn(Value) -> Value| {
        (0..levels).fold(json!({ "pattern": "(" }), |inner, _| wrap(inner))
    };
    let mut chain = serde_json::Map::new();
    for index in 0..3000 {
        chain.insert(
            index.to_string(),
            json!({ "$ref": format!("#/properties/x/$defs/{}", index + 1) }),
        );
    }
    let schemas = [
        nested(
            240,
            |inner| json!({ "type": "array", "items": inner, "default": null }),
        ),
        nested(240, |inner| json!({ "if": inner, "else": false })),
        nested(120, |inner| json!({ "oneOf": [inner, false] })),
        json!({ "$ref": "#/properties/x" }),
        json!({ "$ref": "#/properties/x/$defs/0", "$defs": chain }),
    ];
    try_cases(
        &schemas.map(|schema| (schema, json!([[]]), json!([]))),
        json!({}),
    )
    .await;
}
