//! What the trail, the metrics and the shadow policy say of results.

use serde_json::json;

use super::*;

async fn outcomes(env: &TestEnv, count: usize) -> Vec<Value> {
    wait_for_records(env, &["--type", "outcome"], count).await
}

#[tokio::test]
async fn the_trail_and_the_metrics_count_what_was_done_and_never_say_to_what() {
    let (env, gateway) = serve(&allow_all_with(CHARTS)).await;
    env.upstream
        .respond_with(|received| received.result(chart("p-1")));
    let agent = env.agent(&gateway, json!({}));
    for id in ["p-1", "p-2"] {
        agent.call("chart", json!({ "id": id })).await;
    }
    let outcomes = outcomes(&env, 2).await;
    let edits = json!([
        { "entry": "no-ssn", "action": "remove", "count": 1 },
        { "entry": "no-ssn", "action": "redact", "detector": "email", "count": 2 },
    ]);
    assert_has(
        &outcomes[0],
        json!({ "outcome": "result", "results": edits }),
    );
    assert_has(
        &outcomes[1],
        json!({ "outcome": "failed", "reason": "result_denied", "sent": true, "rule": "right-chart" }),
    );
    let written = env.trail_text() + &gateway.log();
    assert!(!written.contains(SSN) && !written.contains(ADDRESS));

    let metrics = scrape_metrics(&gateway).await;
    let count = |labels| metric(&metrics, "mcp_pep_result_actions_total", labels);
    assert_eq!(
        count(&[("entry", "no-ssn"), ("detector", "email")]),
        Some(2.0)
    );
    assert_eq!(
        count(&[("entry", "right-chart"), ("action", "withhold")]),
        Some(1.0)
    );
}

#[tokio::test]
async fn a_shadow_policy_records_what_it_would_do_to_a_result_and_does_none_of_it() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.write("shadow.yaml", allow_all_with(CHARTS));
    env.config["servers"]["s"]["shadow_policy"] = json!("shadow.yaml");
    let gateway = env.start().await;
    env.upstream
        .respond_with(|received| received.result(chart("p-1")));
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(
        agent.call("chart", json!({ "id": "p-2" })).await.json()["result"],
        chart("p-1")
    );
    let withheld = json!([{ "entry": "right-chart", "action": "withhold", "count": 1 }]);
    assert_has(
        &outcomes(&env, 1).await[0],
        json!({ "outcome": "result", "results": null, "shadow_results": withheld }),
    );

    let unreadable = r#"{"jsonrpc":"2.0","id":1,"result":{"a":{"b":1,"b":2}}}"#;
    env.upstream
        .respond_with(move |_| reply(200, "application/json", unreadable));
    assert_eq!(agent.call("chart", json!({})).await.body, unreadable);
}
