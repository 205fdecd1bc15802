//! What is recorded, and how much.

use serde_json::{Value, json};

use crate::support::*;

async fn outcome_of(env: &TestEnv, filters: &[&str]) -> Value {
    let found = wait_for_records(env, filters, 2).await;
    assert_has(
        &found[0],
        json!({ "v": 1, "type": "decision", "decision": "allow" }),
    );
    assert_has(
        &found[1],
        json!({ "v": 1, "type": "outcome", "call_id": found[0]["call_id"] }),
    );
    assert!(found[1]["duration_us"].is_u64());
    found[1].clone()
}

#[tokio::test]
async fn a_result_that_breaks_off_or_has_an_error_status_is_no_success() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let start = r#"{"jsonrpc":"2.0","id":1,"result":{"content":["#;
    for (tool, status, body, outcome) in [
        ("short", 200, format!(r#"{start}"x"#), "accepted"),
        (
            "long",
            200,
            format!(r#"{start}"{}"]"#, "x".repeat(100_000)),
            "accepted",
        ),
        ("status", 500, format!("{start}]}}}}"), "http_error"),
    ] {
        env.upstream
            .respond_with(move |_| reply(status, "application/json", body.clone()));
        agent.call(tool, json!({})).await;
        assert_has(
            &outcome_of(&env, &["--tool", tool]).await,
            json!({ "outcome": outcome }),
        );
    }
}

#[tokio::test]
async fn every_kind_of_answer_has_its_outcome_as_json_and_as_a_stream() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let long = "x".repeat(100_000);
    let cases = [
        (
            json!({ "result": { "content": [] } }),
            json!({ "outcome": "result" }),
        ),
        (
            json!({ "result": { "isError": true } }),
            json!({ "outcome": "tool_error" }),
        ),
        (
            json!({ "result": { "content": [long], "isError": true } }),
            json!({ "outcome": "tool_error" }),
        ),
        (
            json!({ "result": { "structuredContent": { "isError": true } } }),
            json!({ "outcome": "result" }),
        ),
        (
            json!({ "result": { "task": { "taskId": "t-1", "status": "working" } } }),
            json!({ "outcome": "result", "reason": "unfinished" }),
        ),
        (
            json!({ "result": { "resultType": "input_required", "requestState": "r-1" } }),
            json!({ "outcome": "result", "reason": "unfinished" }),
        ),
        (
            json!({ "error": { "code": -7, "message": "no" } }),
            json!({ "outcome": "error", "code": -7 }),
        ),
    ];
    for (at, (message, expected)) in cases.into_iter().enumerate() {
        let message = merged(message, &json!({ "jsonrpc": "2.0", "id": 1 }));
        for (kind, body) in [
            ("application/json", message.to_string()),
            ("text/event-stream", format!("data: {message}\n\n")),
        ] {
            env.upstream
                .respond_with(move |_| reply(200, kind, body.clone()));
            let tool = format!("{at}-{}", kind.replace('/', "-"));
            agent.call(&tool, json!({})).await;
            assert_has(
                &outcome_of(&env, &["--tool", &tool]).await,
                expected.clone(),
            );
        }
    }
}

#[tokio::test]
async fn calls_that_get_no_answer_have_outcomes_too() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    agent
        .raw(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)
        .fetch()
        .await;
    assert_eq!(
        outcome_of(&env, &["--method", "notifications/initialized"]).await["outcome"],
        "accepted"
    );
    let cases = [
        (
            "a",
            500,
            "text/plain",
            json!({ "outcome": "http_error", "status": 500 }),
        ),
        (
            "b",
            401,
            "text/plain",
            json!({ "outcome": "failed", "reason": "upstream_auth_failed", "sent": true }),
        ),
        (
            "c",
            200,
            "text/event-stream",
            json!({ "outcome": "closed", "reason": "by_upstream" }),
        ),
    ];
    for (tool, status, kind, expected) in cases {
        env.upstream.respond_with(move |_| reply(status, kind, ""));
        agent.call(tool, json!({})).await;
        assert_has(&outcome_of(&env, &["--tool", tool]).await, expected);
    }

    env.upstream.respond_with_async(|_| std::future::pending());
    let call = |tool: &str| agent.modern("tools/call", json!({ "name": tool }));
    assert_eq!(
        call("late")
            .header("x-request-timeout-ms", "50")
            .fetch()
            .await
            .reason(),
        "upstream_timeout"
    );
    assert_eq!(
        outcome_of(&env, &["--tool", "late"]).await["outcome"],
        "timeout"
    );

    let arrived = async || {
        env.upstream
            .received_requests()
            .iter()
            .any(|received| received.body.contains("abandoned"))
            .then_some(())
    };
    tokio::select! {
        response = call("abandoned").fetch() => panic!("{response:?}"),
        () = eventually("the call to arrive", arrived) => {}
    }
    assert_eq!(
        outcome_of(&env, &["--tool", "abandoned"]).await["outcome"],
        "hang_up"
    );
    let _open = env.upstream.stream_next();
    drop(call("left").stream().await);
    assert_eq!(
        outcome_of(&env, &["--tool", "left"]).await["outcome"],
        "hang_up"
    );
}

#[tokio::test]
async fn a_refusal_is_one_record_under_the_call_id_that_the_caller_got() {
    let (env, gateway) = serve(PAYMENTS).await;
    let agent = env.agent(&gateway, json!({}));
    let pay = |amount| {
        agent.modern(
            "tools/call",
            json!({ "name": "issue_payment", "arguments": { "amount": amount } }),
        )
    };
    let cases = [
        (
            pay(json!(2_000_000)),
            json!({ "reason": "policy_denied", "rule": "ceiling", "user": "user-1" }),
        ),
        (
            pay(json!("5")),
            json!({ "reason": "invalid_arguments", "tool": "issue_payment" }),
        ),
        (
            pay(json!(5)).header("origin", "https://other.test"),
            json!({ "reason": "origin_denied", "origin": "https://other.test" }),
        ),
        (
            agent.raw("{"),
            json!({ "reason": "malformed", "user": "user-1" }),
        ),
        (
            agent
                .legacy("ping", json!({}))
                .header("mcp-method", "other"),
            json!({ "reason": "header_mismatch" }),
        ),
        (
            agent.http.post(&agent.url),
            json!({ "reason": "unauthenticated", "cause": "no_token", "address": "127.0.0.1" }),
        ),
    ];
    for (request, expected) in cases {
        let call_id = request.fetch().await.refusal()["call_id"]
            .as_str()
            .unwrap()
            .to_owned();
        let shown = env
            .run(&["audit", "show", "--json", &call_id])
            .await
            .json_lines();
        assert_eq!(shown.len(), 1);
        assert_has(
            &shown[0],
            merged(expected, &json!({ "decision": "deny", "server": "s" })),
        );
    }
}

#[tokio::test]
async fn starts_and_reloads_are_recorded_and_each_policy_is_kept_once() {
    let (env, mut gateway) = serve(ALLOW_ALL).await;
    for (policy, loads) in [(PAYMENTS, true), ("rules: 5", false), (ALLOW_ALL, true)] {
        env.write("policy.yaml", policy);
        assert_eq!(gateway.reload().await.is_ok(), loads);
    }
    stop_cleanly(&mut gateway).await;
    let events = search_trail(&env, &[])
        .await
        .into_iter()
        .filter(|record| record["type"] != "checkpoint");
    let events: Vec<_> = events
        .map(|record| json!([record["type"], record["result"], record["policies"]["s"]]))
        .collect();
    let [all, payments] = [ALLOW_ALL, PAYMENTS].map(|text| hex(sha256(text)));
    let expected = json!([
        ["start", null, all],
        ["reload", "ok", payments],
        ["reload", "error", null],
        ["reload", "ok", all],
        ["stop", null, null]
    ]);
    assert_eq!(json!(events), expected);
    assert_eq!(
        std::fs::read_dir(env.path("state/audit/policies"))
            .unwrap()
            .count(),
        2
    );
    for (digest, text) in [(all, ALLOW_ALL), (payments, PAYMENTS)] {
        assert_eq!(
            std::fs::read_to_string(env.path(&format!("state/audit/policies/{digest}.yaml")))
                .unwrap(),
            text
        );
    }
}

#[tokio::test]
async fn a_flood_without_a_token_is_counted_and_hides_nothing_else() {
    let (env, mut gateway) = serve(PAYMENTS).await;
    let agent = env.agent(&gateway, json!({}));
    for _ in 0..600 {
        assert_eq!(agent.http.post(&agent.url).fetch().await.status, 401);
    }
    env.agent(&gateway, json!({ "aud": "other" }))
        .call("work", json!({}))
        .await;
    for _ in 0..100 {
        agent.call("work", json!({})).await;
    }
    assert_eq!(
        metric(
            &scrape_metrics(&gateway).await,
            "mcp_pep_decisions_total",
            &[("reason", "unauthenticated")]
        ),
        Some(601.0)
    );
    stop_cleanly(&mut gateway).await;
    let recorded = search_trail(&env, &["--decision", "no_token"]).await.len() as u64;
    let summaries = search_trail(&env, &["--type", "summary"]).await;
    let counted: u64 = summaries
        .iter()
        .map(|summary| summary["unrecorded"]["no_token"].as_u64().unwrap())
        .sum();
    assert!((1..100).contains(&recorded), "{recorded}");
    assert_eq!(recorded + counted, 600);
    wait_for_records(&env, &["--decision", "wrong_audience"], 1).await;
    wait_for_records(&env, &["--decision", "policy_denied"], 100).await;
}

#[tokio::test]
async fn the_claims_of_a_refused_token_are_marked_unverified_and_cut_short() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let claims = env.claims(
        json!({ "sub": "é".repeat(4000), "aud": vec!["a"; 2000], "client_id": "client-9" }),
    );
    let forger = Agent {
        token: TestKey::new("first").sign(&claims),
        ..env.agent(&gateway, json!({}))
    };
    assert_eq!(forger.call("work", json!({})).await.status, 401);
    let record = &wait_for_records(&env, &["--decision", "bad_signature"], 1).await[0];
    assert_has(
        record,
        json!({ "user": null, "client": null, "issuer": null }),
    );
    assert_eq!(record["unverified"]["client_id"], "client-9");
    assert!(
        record["unverified"]["sub"]
            .as_str()
            .unwrap()
            .ends_with("é…")
    );
    assert!(record.to_string().len() < 2000);
    wait_for_records(&env, &["--client", "client-9"], 0).await;
}

#[tokio::test]
async fn a_large_request_makes_a_small_record() {
    let policy = r#"
rules: [{ name: all, effect: allow, tools: ["*"] }]
audit: { reveal: [args.list, args.text] }
"#;
    let (env, gateway) = serve(policy).await;
    let long = "x".repeat(500_000);
    let params =
        json!({ "name": long[..16_000], "arguments": { "list": vec![7; 50_000], "text": long } });
    assert_eq!(
        env.agent(&gateway, json!({}))
            .legacy("tools/call", params)
            .fetch()
            .await
            .reason(),
        "ok"
    );
    let record = &wait_for_records(&env, &["--type", "decision"], 1).await[0];
    assert!(record.to_string().len() < 45_000);
    assert_eq!(
        record["values"].as_array().unwrap().last().unwrap()["name"],
        "args.text"
    );
}
