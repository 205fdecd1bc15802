//! Calls held to the pinned schemas, and rules that rest on pins.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn arguments_must_fit_the_schema_and_no_value_is_repeated() {
    let properties = json!({
        "count": { "type": "integer", "maximum": 9 },
        "kind": { "enum": ["a", "b"] },
        "mail": { "type": "string", "pattern": "^(?!\\.)[a-z.]+@example\\.test$" },
        "rows": { "type": "array", "items": { "$ref": "#/$defs/row" }, "uniqueItems": true },
        "tags": { "type": "object", "additionalProperties": { "type": "number" }, "propertyNames": { "maxLength": 8 } },
        "either": { "anyOf": [{ "type": "number" }, { "type": "null" }] },
    });
    let row = json!({ "type": "object", "properties": { "id": { "const": 1 } }, "additionalProperties": false });
    let schema = json!({ "properties": properties, "required": ["count"], "additionalProperties": false, "$defs": { "row": row } });
    let pinned = PinnedEnv::with_tools(
        ALLOW_ALL,
        json!([
            tool_definition("work", json!({})),
            tool_definition("file", schema)
        ]),
    )
    .await;
    let (gateway, agent) = pinned.serve().await;
    let faults = [
        (json!({ "count": null }), "count"),
        (json!({ "count": "canary" }), "count"),
        (json!({ "count": 987_654_321_987_u64 }), "count"),
        (json!({ "kind": "canary" }), "kind"),
        (json!({ "mail": ".canary@example.test" }), "mail"),
        (json!({ "rows": [{ "id": "canary" }] }), "rows"),
        (json!({ "rows": [{ "extra": "canary" }] }), "rows.0.extra"),
        (json!({ "tags": { "canary": "canary" } }), "tags"),
        (json!({ "tags": { "canary-too-long": 1 } }), "tags"),
        (json!({ "either": "canary" }), "either"),
        (json!({ "extra": "canary" }), "extra"),
    ];
    let mut said = String::new();
    for (changes, argument) in &faults {
        let response = agent
            .call("file", merged(json!({ "count": 1 }), changes))
            .await;
        assert_eq!(
            (response.reason(), &response.refusal()["argument"]),
            ("invalid_arguments".into(), &json!(argument))
        );
        assert_eq!(response.json()["result"]["isError"], true);
        said += &response.body;
    }
    let good =
        json!({ "count": 9, "mail": "a.b@example.test", "rows": [{ "id": 1 }], "either": null });
    assert_eq!(agent.call("file", good).await.reason(), "ok");
    assert_eq!(pinned.called(), ["work", "file"]);
    wait_for_records(
        &pinned.env,
        &["--decision", "invalid_arguments"],
        faults.len(),
    )
    .await;
    let all = [
        said,
        pinned.env.trail_text(),
        gateway.log(),
        scrape_metrics(&gateway).await,
    ]
    .concat();
    assert!(
        !all.contains("canary") && !all.contains("987654321987"),
        "{all}"
    );
}

#[tokio::test]
async fn a_schema_that_refers_elsewhere_is_never_fetched_and_that_part_is_skipped() {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    let elsewhere = MockServer::start().await;
    elsewhere.respond_with(|_| reply(200, "application/json", "{}"));
    pinned.env.write("any.json", "{}");
    pinned.add(
        "tools",
        tool_definition(
            "remote",
            json!({ "$ref": format!("{}/any.json", elsewhere.origin) }),
        ),
    );
    pinned.add(
        "tools",
        tool_definition(
            "local",
            json!({ "$ref": format!("file://{}", pinned.env.path("any.json").display()) }),
        ),
    );
    pinned.add(
        "tools",
        tool_definition(
            "circular",
            json!({ "allOf": [{ "$ref": "#" }], "required": ["a"] }),
        ),
    );
    assert_says(
        &pinned.pin().await,
        &[
            "tool remote: `#/$ref` points at nothing",
            "tool local: `#/$ref` points at nothing",
        ],
    );
    assert_says(
        &pinned.env.run(&["check"]).await.stderr,
        &["warning: the schema of the tool `remote` of `s` is checked only in part"],
    );
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(
        [
            agent.call_reason("remote").await,
            agent.call_reason("local").await
        ],
        ["ok"; 2]
    );
    assert_eq!(agent.call_reason("circular").await, "invalid_arguments");
    assert!(elsewhere.received_requests().is_empty());
}

#[tokio::test]
async fn a_caller_who_may_not_use_a_tool_learns_nothing_of_its_schema() {
    let pinned = PinnedEnv::new("rules: [{ name: w, effect: allow, tools: [work] }]").await;
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(
        [
            agent.call_reason("pay").await,
            agent.call_reason("unheard-of").await
        ],
        ["policy_denied"; 2]
    );
}

#[tokio::test]
async fn param_headers_must_agree_with_their_arguments() {
    let mirrored = |kind, header| json!({ "type": kind, "x-mcp-header": header });
    let place =
        json!({ "type": "object", "properties": { "floor": mirrored("integer", "Floor") } });
    let schema =
        json!({ "properties": { "region": mirrored("string", "Region"), "place": place } });
    let pinned = PinnedEnv::with_tools(ALLOW_ALL, json!([tool_definition("work", schema)])).await;
    let (_gateway, agent) = pinned.serve().await;
    let cases = [
        (
            json!({ "region": "eu" }),
            Some(("mcp-param-region", "eu")),
            true,
        ),
        (
            json!({ "region": "café" }),
            Some(("mcp-param-region", "=?base64?Y2Fmw6k=?=")),
            true,
        ),
        (
            json!({ "place": { "floor": 3 } }),
            Some(("mcp-param-floor", "3")),
            true,
        ),
        (json!({}), Some(("mcp-param-undeclared", "x")), true),
        (
            json!({ "region": "eu" }),
            Some(("mcp-param-region", "us")),
            false,
        ),
        (
            json!({ "place": { "floor": 3 } }),
            Some(("mcp-param-floor", "4")),
            false,
        ),
        (json!({}), Some(("mcp-param-region", "us")), false),
        (json!({ "region": "eu" }), None, false),
    ];
    for (arguments, header, passes) in cases {
        let params = json!({ "name": "work", "arguments": arguments });
        // The older protocol has no such headers, so there only one that is sent can be wrong.
        let eras = [
            (agent.modern("tools/call", params.clone()), passes),
            (
                agent.legacy("tools/call", params),
                passes || header.is_none(),
            ),
        ];
        for (request, passes) in eras {
            let response = header
                .into_iter()
                .fold(request, |request, (name, value)| {
                    request.header(name, value)
                })
                .fetch()
                .await;
            let expected = if passes {
                (200, "ok")
            } else {
                (400, "header_mismatch")
            };
            assert_eq!(
                (response.status, response.reason().as_str()),
                expected,
                "{arguments} {header:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_undeclared_argument_satisfies_no_rule() {
    let policy = r#"
rules:
  - { name: work, effect: allow, tools: [work] }
  - { name: with-memo, effect: allow, tools: [look, pay], when: { args.memo: { eq: rent } } }
"#;
    let pinned = PinnedEnv::new(policy).await;
    let (_gateway, agent) = pinned.serve().await;
    let arguments = json!({ "amount": 1, "memo": "rent" });
    assert_eq!(agent.call("pay", arguments.clone()).await.reason(), "ok");
    let response = agent.call("look", arguments).await;
    assert_eq!(response.reason(), "invalid_arguments");
    assert_says(
        &response.body,
        &["`memo` must be one that the tool declares"],
    );
}

#[tokio::test]
async fn annotations_are_believed_only_as_pinned() {
    let policy = r#"
rules:
  - { name: work, effect: allow, tools: [work] }
  - { name: reading, effect: allow, annotations: { readOnlyHint: true } }
rate_limits:
  - { name: risky, rate: 1/day, annotations: { destructiveHint: true } }
"#;
    let mut pinned = PinnedEnv::new(policy).await;
    pinned.catalog.lock()["tools"][1]["annotations"] = json!({ "readOnlyHint": true });
    let (gateway, agent) = pinned.serve().await;
    assert_eq!(
        listed_names(&agent, "tools/list", "tools").await,
        ["look", "work"]
    );
    assert_eq!(
        [
            agent.call_reason("look").await,
            agent.call_reason("look").await
        ],
        ["ok"; 2]
    );
    // A tool that says nothing of itself counts as destructive.
    assert_eq!(agent.call_reason("work").await, "rate_limited");
    let other = pinned.env.agent(&gateway, json!({ "sub": "user-2" }));
    assert_eq!(
        other.call("pay", json!({ "amount": 1 })).await.reason(),
        "policy_denied"
    );

    pinned.env.config["servers"]["s"]
        .as_object_mut()
        .unwrap()
        .remove("pins");
    pinned.env.save();
    assert_says(
        &stderr_of_failure(&pinned.env, &["check"]).await,
        &["annotations are read from pins"],
    );
}
