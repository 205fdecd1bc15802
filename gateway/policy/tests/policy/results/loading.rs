//! What is wrong with an entry, at load and against pinned output schemas.

use std::sync::Arc;

use mcp_pep_policy::Policy;
use mcp_pep_policy::pins::Pins;
use mcp_pep_policy::yaml::Source;
use serde_json::json;

use crate::support::load_error;

#[test]
fn an_entry_that_cannot_mean_anything_does_not_load() {
    for (keys, error) in [
        ("message: m", "does nothing to a result"),
        ("remove: [ssn]", "starts with `result`"),
        ("remove: [args.a]", "starts with `result`"),
        ("remove: [result]", "the whole result"),
        ("remove: [result...a]", "is not a path"),
        ("max_items: { 'result.rows[*]': 5 }", "the path of a list"),
        ("redact: [secret]", "unknown detector `secret`"),
        (
            "redact: [{ name: n, matches: 'a*' }]",
            "matches an empty text",
        ),
        (
            "redact: [{ name: n, matches: '(' }]",
            "not a regular expression",
        ),
        ("redact: [url], optional: true", "no meaning without `keep`"),
        (
            "redact: [url], when: { result.a: { eq: 1 } }",
            "no result yet",
        ),
        (
            "require: { item.a: { eq: 1 } }",
            "only `keep` and `each` have one",
        ),
        (
            "require: { result..a: { eq: 1 } }",
            "either `all:` or `any:`",
        ),
        (
            "require: { result.a: { known: s } }",
            "cannot read labels or known values",
        ),
    ] {
        let message = load_error(&format!("results: [{{ name: e, tools: t, {keys} }}]"));
        assert!(message.contains(error), "{keys}: {message}");
    }
    let in_rule =
        load_error("rules: [{ name: r, effect: deny, tools: t, when: { result.a: { eq: 1 } } }]");
    assert!(in_rule.contains("no result yet"), "{in_rule}");
}

/// Each finding for an entry about a tool with this output schema, as `error: ...` or `warning: ...`.
fn findings(keys: &str, output_schema: &serde_json::Value) -> Vec<String> {
    let source = |text: String| Source {
        name: "a".into(),
        text,
    };
    let tool =
        json!({ "name": "t", "inputSchema": { "type": "object" }, "outputSchema": output_schema });
    let pins = Pins::read(&source(
        json!({ "version": 1, "approved_by": "a", "approved_at": "2027-01-01T00:00:00Z", "tools": { "t": tool }, "prompts": {}, "resourceTemplates": {} }).to_string(),
    ))
    .unwrap();
    let policy = source(format!("results: [{{ name: e, tools: t, {keys} }}]"));
    let findings = Policy::review(&[policy], Some(Arc::new(pins))).unwrap();
    let kind = |is_error| if is_error { "error" } else { "warning" };
    findings
        .iter()
        .map(|found| format!("{}: {}", kind(found.is_error), found.problem.message))
        .collect()
}

#[test]
fn paths_are_held_against_the_pinned_output_schema() {
    let rows = json!({ "type": "array", "items": { "properties": { "id": { "type": "string" }, "SSN": {} } } });
    let schema = json!({ "properties": { "rows": rows, "total": { "type": "integer" } } });
    for keys in [
        "remove: [result..ssn]",
        "mask: ['result.rows[*].id']",
        "keep: { result.rows: { item.id: { eq: a } } }",
    ] {
        assert_eq!(findings(keys, &schema), [""; 0], "{keys}");
    }
    for (keys, expected) in [
        (
            "remove: ['result.row[*].id']",
            "error: the pinned output schema of `t` has no `result.row[*].id`",
        ),
        (
            "keep: { result.rows: { item.idd: { eq: a } } }",
            "error: the pinned output schema of `t` has no `item.idd`",
        ),
        (
            "max_items: { result.total: 1 }",
            "error: `result.total` of `t` has the type integer, and this needs array",
        ),
        (
            "remove: [result..tin]",
            "warning: the pinned output schema of `t` has no `result..tin`",
        ),
    ] {
        assert_eq!(findings(keys, &schema), [expected]);
    }
    let wrapper = json!({ "properties": { "result": rows } });
    assert_eq!(
        findings("mask: ['result[*].id', 'result.result[*].id']", &wrapper),
        [""; 0]
    );
    assert_eq!(
        findings("mask: [result.any]", &json!({ "type": "object" })),
        [""; 0]
    );
}
