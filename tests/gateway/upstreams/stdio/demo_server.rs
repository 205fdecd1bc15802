//! A real server, built on the official Rust SDK, in both eras.

use serde_json::{Value, json};

use crate::support::*;

async fn finance(settings: Value) -> TestEnv {
    let env = scripted_env(merged(
        json!({ "command": [demo_server(), "finance", "--stdio"] }),
        &settings,
    ))
    .await;
    env.write(
        "policy.yaml",
        "rules:
          - { name: pay, effect: allow, tools: [issue_payment], when: { args.amount: { lt: 100 } } }
          - { name: see, effect: allow, tools: [list_payments], when: { caller.user: { ne: blind } } }",
    );
    env
}

fn payment(amount: u32) -> Value {
    json!({ "name": "issue_payment", "arguments": { "supplier": "Synthetic", "amount": amount } })
}

fn listing() -> Value {
    json!({ "name": "list_payments", "arguments": {} })
}

fn paid(response: TestResponse) -> Vec<Value> {
    let payments = response.json()["result"]["structuredContent"]["payments"].clone();
    payments
        .as_array()
        .unwrap_or_else(|| panic!("{response:?}"))
        .iter()
        .map(|row| row["amount"].clone())
        .collect()
}

async fn session(agent: &Agent) -> Session {
    let client = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client });
    let session = Session::from(agent, &agent.legacy("initialize", params).fetch().await);
    assert_eq!(
        session
            .send(json!({ "method": "notifications/initialized" }))
            .fetch()
            .await
            .status,
        202
    );
    session
}

#[tokio::test]
async fn stateless_calls_meet_the_policy_and_only_their_callers_state() {
    let env = finance(json!({})).await;
    let gateway = env.start().await;
    let [first, second, blind] =
        ["first", "second", "blind"].map(|name| agent_for_user(&env, &gateway, name));
    let discovery = first
        .modern("server/discover", json!({}))
        .fetch()
        .await
        .json();
    assert!(
        discovery["result"]["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!(MODERN))
    );
    assert_eq!(
        first
            .modern("tools/call", payment(5))
            .fetch()
            .await
            .reason(),
        "ok"
    );
    assert_eq!(
        first
            .modern("tools/call", payment(500))
            .fetch()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(
        paid(first.modern("tools/call", listing()).fetch().await),
        [5]
    );
    assert!(paid(second.modern("tools/call", listing()).fetch().await).is_empty());
    let tools = blind.modern("tools/list", json!({})).fetch().await.json();
    assert_eq!(
        strings_at(&tools["result"]["tools"], "name"),
        ["issue_payment"]
    );
}

#[tokio::test]
async fn a_session_meets_the_policy_and_only_its_own_state() {
    let env = finance(json!({})).await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let first = session(&agent).await;
    let second = session(&agent).await;
    assert_eq!(
        first
            .request("tools/call", payment(5))
            .fetch()
            .await
            .reason(),
        "ok"
    );
    assert_eq!(
        first
            .request("tools/call", payment(500))
            .fetch()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(
        paid(first.request("tools/call", listing()).fetch().await),
        [5]
    );
    assert!(paid(second.request("tools/call", listing()).fetch().await).is_empty());
    assert!(paid(agent.modern("tools/call", listing()).fetch().await).is_empty());
}

#[tokio::test]
async fn pins_are_compared_although_sessions_hold_every_process() {
    let mut env = finance(json!({ "pins": "s.lock.json", "processes": { "max": 1 } })).await;
    env.save();
    assert_eq!(env.run(&["pin", "--yes"]).await.code, Some(0));
    let gateway = env.start().await;
    let session = session(&env.agent(&gateway, json!({}))).await;
    assert_eq!(
        session
            .request("tools/call", payment(5))
            .fetch()
            .await
            .reason(),
        "ok"
    );

    // A lock file with another digest calls for a new look.
    env.write("next.lock.json", env.read("s.lock.json") + "\n");
    env.config["servers"]["s"]["pins"] = json!("next.lock.json");
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(
        paid(session.request("tools/call", listing()).fetch().await),
        [5]
    );
}
