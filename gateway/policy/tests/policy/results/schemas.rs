//! An edited result fits the output schema that its caller is shown.

use serde_json::{Value, json};

use super::{edited, entry};
use crate::support::{caller, context};

fn schema() -> Value {
    json!({
        "type": "object",
        "required": ["rows", "total"],
        "additionalProperties": false,
        "properties": {
            "total": { "type": "integer" },
            "rows": { "type": "array", "minItems": 2, "uniqueItems": true, "items": { "$ref": "#/$defs/row" } },
            "by_name": { "type": "object", "additionalProperties": { "type": "integer" }, "propertyNames": { "format": "email" } },
        },
        "$defs": {
            "kind": { "enum": ["staff", "guest"] },
            "row": {
                "type": "object",
                "required": ["id", "ssn", "email", "card", "kind"],
                "properties": {
                    "id": { "oneOf": [{ "type": "string", "pattern": "^p-" }, { "type": "string", "pattern": "^q-" }] },
                    "ssn": { "type": "string", "pattern": "^[0-9-]{11}$" },
                    "email": { "type": "string", "format": "email", "maxLength": 15 },
                    "card": { "type": "integer", "minimum": 1 },
                    "kind": { "$ref": "#/$defs/kind" },
                    "seen": { "type": "string", "format": "date" },
                },
            },
        },
    })
}

fn shown(keys: &str, claims: &str) -> Value {
    let loosened = entry(keys).output_schema(&context(&caller(claims)), "t", &schema().to_string());
    loosened.map_or_else(schema, |text| serde_json::from_str(&text).unwrap())
}

fn fits(schema: &Value, data: &Value) -> bool {
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(schema);
    validator.unwrap().is_valid(data)
}

#[test]
fn the_edited_value_of_a_pair_fits_the_schema_shown() {
    let properties = json!({ "name": { "type": "string" }, "value": { "type": "integer" } });
    let own = json!({ "type": "object", "required": ["name", "value"], "properties": properties });
    for keys in ["remove: [result..ssn]", "mask: [result..ssn]"] {
        let got = edited(keys, json!({ "name": "ssn", "value": 7 })).unwrap();
        let shown = entry(keys).output_schema(&context(&caller("")), "t", &own.to_string());
        let shown = serde_json::from_str(&shown.unwrap()).unwrap();
        assert!(!fits(&own, &got) && fits(&shown, &got), "{keys}: {shown}");
    }
}

#[test]
fn each_edit_breaks_the_servers_schema_and_fits_the_one_shown() {
    let row = |id| json!({ "id": id, "ssn": "078-05-1120", "email": "ann@example.com", "card": 4_111_111_111_111_111u64, "kind": "staff", "seen": "2027-01-02" });
    let data = json!({ "total": 2, "rows": [row("p-1"), row("p-2")], "by_name": { "ann@example.com": 1, "ann": 2 } });
    let mut valid = data.clone();
    valid["by_name"].as_object_mut().unwrap().remove("ann");
    assert!(fits(&schema(), &valid));
    for keys in [
        "remove: [result..ssn]",
        "remove: ['result.rows[*].id']",
        "mask: [result..kind]",
        "mask: [result..card, result..id]",
        "mask: [result.rows]",
        "mask: [result]",
        "mask: [result.by_name.ann, result..seen]",
        "max_items: { result.rows: 1 }",
        "keep: { result.rows: { item.id: { eq: p-1 } } }",
        "redact: [email]",
        "redact: [card]",
        "redact: [{ name: x, matches: 'staff|2027' }]",
    ] {
        assert!(
            !fits(&schema(), &edited(keys, valid.clone()).unwrap()),
            "{keys}"
        );
        let got = edited(keys, data.clone()).unwrap();
        assert!(
            fits(&shown(keys, ""), &got),
            "{keys}: {got} against {}",
            shown(keys, "")
        );
    }
}

#[test]
fn a_schema_keeps_what_no_edit_can_break() {
    let loosened = shown("redact: [secrets]", "");
    assert_eq!(loosened["required"], schema()["required"]);
    assert_eq!(
        loosened["properties"]["total"],
        json!({ "type": "integer" })
    );
    assert_eq!(loosened["$defs"]["kind"], schema()["$defs"]["kind"]);
    assert_eq!(
        loosened["$defs"]["row"]["properties"]["seen"]["format"],
        "date"
    );
}

#[test]
fn a_caller_that_an_entry_exempts_is_shown_the_servers_schema() {
    let keys =
        "when: { not: { caller.roles: { contains: hr, default: [] } } }, remove: [result..ssn]";
    assert_eq!(shown(keys, r#""roles":["hr"]"#), schema());
    assert_ne!(shown(keys, ""), schema());
}
