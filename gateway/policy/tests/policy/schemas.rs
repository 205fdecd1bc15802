//! Pinned schemas, against the validator's own verdict on the schema as it was written.

use mcp_pep_policy::pins::{Pins, Section};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::seeded;

/// This stands for a pattern, and is replaced by a valid one or by one that cannot be checked.
const HOLE: &str = "HOLE";

fn schema() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![
        json!(true),
        json!(false),
        json!({ "type": "string" }),
        json!({ "type": "object" }),
        json!({ "const": "a" }),
        json!({ "required": ["a"] }),
        json!({ "pattern": HOLE }),
        json!({ "type": "string", "pattern": HOLE }),
        json!({ "items": { "$ref": "#/properties/x" } }),
    ]);
    leaf.prop_recursive(3, 16, 3, |inner| {
        (0..11, inner.clone(), inner.clone(), inner).prop_map(|(shape, a, b, c)| match shape {
            0 => json!({ "not": a }),
            1 => json!({ "oneOf": [a, b, c] }),
            2 => json!({ "anyOf": [a, b] }),
            3 => json!({ "allOf": [a, b] }),
            4 => json!({ "if": a, "then": b, "else": c }),
            5 => json!({ "properties": { "a": a }, "additionalProperties": b }),
            6 => json!({ "patternProperties": { HOLE: a }, "additionalProperties": b }),
            7 => json!({ "allOf": [a], "unevaluatedProperties": b, "unevaluatedItems": c }),
            8 => json!({ "contains": a, "maxContains": 1 }),
            9 => json!({ "prefixItems": [a], "items": b }),
            _ => json!({ "dependentSchemas": { "a": a }, "propertyNames": b }),
        })
    })
}

fn values() -> Vec<Value> {
    let all = json!([1, "a", "b", [], ["a"], ["a", "b"], ["b", ["a"]], {}, { "a": "a" }, { "b": "b" }, { "a": "b", "b": "a" }]);
    all.as_array().unwrap().clone()
}

fn filled(schema: &Value, pattern: &str) -> Value {
    let text = json!({ "properties": { "x": schema } }).to_string();
    serde_json::from_str(&text.replace(HOLE, pattern)).unwrap()
}

fn pinned(schema: &Value) -> impl Fn(&Value) -> bool + use<> {
    let mut pins = Pins::default();
    let tool = json!({ "name": "t", "inputSchema": schema });
    pins.add(Section::Tools, &tool.to_string()).unwrap();
    move |arguments| pins.section(Section::Tools)["t"].takes(&arguments.to_string())
}

#[test]
fn a_name_that_the_lock_file_cannot_hold_is_not_pinned() {
    for section in [Section::Tools, Section::Prompts] {
        let mut pins = Pins::default();
        assert!(pins.add(section, r#"{"name":"a\u0000b"}"#).is_err());
        assert!(pins.section(section).is_empty());
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_valid_schema_is_checked_as_written_and_a_skipped_part_only_loosens_it(schema in schema()) {
        let takes_with_skips = pinned(&filled(&schema, "("));
        for pattern in ["^a", "^b"] {
            let valid = filled(&schema, pattern);
            let reference = jsonschema::validator_for(&valid).unwrap();
            let takes = pinned(&valid);
            for value in values() {
                let arguments = json!({ "x": value });
                let is_valid = reference.is_valid(&arguments);
                prop_assert_eq!(takes(&arguments), is_valid, "{} under {}", value, valid);
                prop_assert!(!is_valid || takes_with_skips(&arguments), "{} under {}", value, valid);
            }
        }
    }
}
