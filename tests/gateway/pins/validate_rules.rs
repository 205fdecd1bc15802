//! Servers that take more than their schemas say: naming the key, and `validate: rules`.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = "
rules:
  - { name: work, effect: allow, tools: [work] }
  - { name: pay, effect: allow, tools: [pay], when: { args.amount: { lte: 10, as: number } } }
  - name: not-evil
    effect: deny
    tools: [pay]
    when: { args.to.name: { eq: evil, optional: true } }
budgets:
  - { name: fees, tools: [pay], sum: args.fee, max: 1000, window: 24h }
";

async fn with_closed_schemas() -> PinnedEnv {
    let integer = json!({ "type": "integer" });
    let closed = |properties: Value| json!({ "type": "object", "properties": properties, "additionalProperties": false });
    let to = closed(json!({ "name": { "type": "string", "maxLength": 4 }, "floor": integer }));
    let mut pay = closed(json!({
        "amount": { "type": "integer", "minimum": 1 },
        "fee": integer,
        "count": integer,
        "to": { "anyOf": [to, { "type": "null" }] },
    }));
    pay["required"] = json!(["amount", "count"]);
    let tools = json!([
        tool_definition("work", closed(json!({}))),
        tool_definition("pay", pay)
    ]);
    PinnedEnv::with_tools(POLICY, tools).await
}

fn payment(changes: Value) -> Value {
    merged(json!({ "amount": 5, "fee": 1, "count": 1 }), &changes)
}

#[tokio::test]
async fn the_key_is_named_to_the_caller_and_an_invented_one_is_not_recorded() {
    let pinned = with_closed_schemas().await;
    let (gateway, agent) = pinned.serve().await;
    let cases = [
        ("pay", payment(json!({ "count": "5" })), "count"),
        ("pay", payment(json!({ "toolCallId": "a" })), "toolCallId"),
        (
            "pay",
            payment(json!({ "to": { "toolCallId": "a" } })),
            "to.toolCallId",
        ),
        ("work", json!({ "toolCallId": "a" }), "toolCallId"),
    ];
    for (tool, arguments, key) in &cases {
        let response = agent.call(tool, arguments.clone()).await;
        assert_has(
            &response.refusal(),
            json!({ "reason": "invalid_arguments", "argument": key }),
        );
        assert_says(&response.body, &[&format!("The argument `{key}` must be")]);
    }
    wait_for_records(
        &pinned.env,
        &["--decision", "invalid_arguments"],
        cases.len(),
    )
    .await;
    let kept = pinned.env.trail_text() + &gateway.log();
    assert!(
        kept.contains("`validate: rules`") && !kept.contains("toolCallId"),
        "{kept}"
    );
}

#[tokio::test]
async fn only_the_operator_is_told_of_validate_rules_and_only_where_that_would_help() {
    let pinned = with_closed_schemas().await;
    let (_gateway, agent) = pinned.serve().await;
    let cases = [
        (json!({ "count": "5" }), true),
        (json!({ "toolCallId": "a" }), true),
        (json!({ "amount": "5" }), false),
        (json!({ "amount": "5", "toolCallId": "a" }), false),
    ];
    for (changes, _) in &cases {
        let response = agent.call("pay", payment(changes.clone())).await;
        assert_eq!(response.reason(), "invalid_arguments");
        assert!(!response.body.contains("validate"), "{response:?}");
    }
    let records = wait_for_records(
        &pinned.env,
        &["--decision", "invalid_arguments"],
        cases.len(),
    )
    .await;
    for (record, (_, would_help)) in records.iter().zip(cases) {
        let names_it = string_of(&record["detail"]).contains("`validate: rules`");
        assert_eq!(names_it, would_help, "{record}");
    }
}

#[tokio::test]
async fn validate_rules_keeps_the_pins_and_checks_only_what_a_rule_reads() {
    let mut pinned = with_closed_schemas().await;
    pinned.env.config["servers"]["s"]["validate"] = json!("rules");
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(
        agent
            .call("work", json!({ "toolCallId": "a" }))
            .await
            .reason(),
        "ok"
    );
    let cases = [
        (json!({ "count": "5", "toolCallId": "a" }), "ok"),
        (json!({ "count": null }), "ok"),
        (
            json!({ "to": { "name": "bob", "floor": "5", "note": 1 } }),
            "ok",
        ),
        (json!({ "amount": 11 }), "policy_denied"),
        (
            json!({ "to": { "name": "evil", "floor": "5" } }),
            "policy_denied",
        ),
        (json!({ "amount": "5" }), "invalid_arguments"),
        (json!({ "amount": -5, "count": "5" }), "invalid_arguments"),
        (json!({ "fee": 0.5 }), "invalid_arguments"),
        (json!({ "Amount": 500 }), "invalid_arguments"),
        (
            json!({ "to": { "name": "too long", "floor": "5" } }),
            "invalid_arguments",
        ),
        (json!({ "to": r#"{"name":"evil"}"# }), "invalid_arguments"),
    ];
    for (changes, reason) in cases {
        let response = agent.call("pay", payment(changes.clone())).await;
        assert_eq!(response.reason(), reason, "{changes}");
    }

    pinned.set("/tools/1/description", json!("Changed."));
    assert_eq!(listed_names(&agent, "tools/list", "tools").await, ["work"]);
    assert_eq!(
        agent.call("pay", payment(json!({}))).await.reason(),
        "definition_changed"
    );
}

#[tokio::test]
async fn validate_needs_pins() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["validate"] = json!("rules");
    assert_says(&load_error(&env).await, &["without pins", "add `pins:"]);
}
