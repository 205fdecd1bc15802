//! SIGHUP.

use serde_json::json;

use crate::support::*;

const ONLY_A: &str = "rules: [{ name: r, effect: allow, tools: [a, slow] }]";
const ONLY_B: &str = "rules: [{ name: r, effect: allow, tools: [b] }]";

#[tokio::test]
async fn a_new_policy_applies_while_calls_and_streams_go_on() {
    let (env, gateway) = serve(ONLY_A).await;
    let agent = env.agent(&gateway, json!({}));
    let gate = env.upstream.stall_slow_calls();
    let call = env.upstream.receive_slow_call(&agent, json!({})).await;
    let events = env.upstream.stream_next();
    let mut stream = agent.bare(reqwest::Method::GET).stream().await;
    env.write("policy.yaml", ONLY_B);
    assert_eq!(agent.call_reason("a").await, "ok");
    gateway.reload().await.unwrap();
    assert_eq!(
        [agent.call_reason("a").await, agent.call_reason("b").await],
        ["policy_denied", "ok"]
    );
    events
        .send(sse(json!({ "method": "notifications/tools/list_changed" })))
        .unwrap();
    stream.until("list_changed").await;
    drop(gate);
    assert_eq!(call.await.unwrap().reason(), "ok");
}

#[tokio::test]
async fn a_broken_file_changes_nothing_and_the_log_says_why() {
    let (mut env, gateway) = serve(ONLY_A).await;
    let agent = env.agent(&gateway, json!({}));
    // This good change must not apply without the rest.
    env.config["servers"]["s"]["audiences"] = json!(["another"]);
    env.save();
    for (text, told) in [
        ("", "policy.yaml"),
        ("# only a comment\n", "policy.yaml"),
        ("rules:\n", "policy.yaml:1"),
        (
            "rules: [{ name: r, effect: allow, tools: [b",
            "policy.yaml:",
        ),
        ("rules:\n  - name: r\n    effect: al", "policy.yaml:3"),
        (
            "rules:\n  - name: r\n    efect: allow\n    tools: [b]",
            "did you mean `effect`?",
        ),
    ] {
        env.write("policy.yaml", text);
        let line = gateway.reload().await.expect_err(text);
        assert!(line.contains(told), "{text:?}: {line}");
        assert_eq!(agent.call_reason("a").await, "ok");
    }
    std::fs::remove_file(env.path("policy.yaml")).unwrap();
    assert!(gateway.reload().await.unwrap_err().contains("policy.yaml"));
    assert_eq!(gateway.get_admin("/readyz").await.status, 200);
    env.write("policy.yaml", ONLY_A);
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("a").await, "unauthenticated");
}

#[tokio::test]
async fn servers_come_go_and_move() {
    let (mut env, gateway) = serve(ALLOW_ALL).await;
    let old = env.agent(&gateway, json!({}));
    let moved = MockServer::start().await;
    assert_eq!(old.call_reason("t").await, "ok");
    env.config["servers"] = json!({ "new": { "url": moved.origin, "policy": "policy.yaml" } });
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(old.call("t", json!({})).await.status, 404);
    let new = env.agent(&gateway, json!({ "aud": format!("{PUBLIC_URL}/new/mcp") }));
    assert_eq!(
        Agent {
            url: format!("{}/new/mcp", gateway.origin),
            ..new
        }
        .call_reason("t")
        .await,
        "ok"
    );
    assert_eq!(
        (
            env.upstream.received_requests().len(),
            moved.received_requests().len()
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn no_call_fails_during_reloads() {
    let (env, gateway) = serve(ONLY_A).await;
    let agent = env.agent(&gateway, json!({}));
    let calls = async {
        while gateway.logged("\"reloaded\"").len() < 10 {
            assert_eq!(
                [agent.call_reason("a").await, agent.call_reason("b").await],
                ["ok", "policy_denied"]
            );
        }
    };
    let reloads = async {
        for _ in 0..10 {
            gateway.reload().await.unwrap();
        }
    };
    tokio::join!(calls, reloads);
}
