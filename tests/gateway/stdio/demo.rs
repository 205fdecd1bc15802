//! A real server, built on the official Rust SDK, in both eras.

use serde_json::{Value, json};

use super::puppet::*;
use crate::support::*;

async fn finance(settings: Value) -> World {
    let world = world_with(merged(
        json!({ "command": [demo_server(), "finance", "--stdio"] }),
        &settings,
    ))
    .await;
    world.write(
        "policy.yaml",
        "rules:
          - { name: pay, effect: allow, tools: [issue_payment], when: { args.amount: { lt: 100 } } }
          - { name: see, effect: allow, tools: [list_payments], when: { caller.user: { ne: blind } } }",
    );
    world
}

fn payment(amount: u32) -> Value {
    json!({ "name": "issue_payment", "arguments": { "supplier": "Synthetic", "amount": amount } })
}

fn listing() -> Value {
    json!({ "name": "list_payments", "arguments": {} })
}

fn paid(answer: Answer) -> Vec<Value> {
    let payments = answer.json()["result"]["structuredContent"]["payments"].clone();
    payments
        .as_array()
        .unwrap_or_else(|| panic!("{answer:?}"))
        .iter()
        .map(|row| row["amount"].clone())
        .collect()
}

async fn session(agent: &Agent) -> Session {
    let client = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client });
    let session = Session::from(agent, &agent.legacy("initialize", params).answer().await);
    assert_eq!(
        session
            .send(json!({ "method": "notifications/initialized" }))
            .answer()
            .await
            .status,
        202
    );
    session
}

#[tokio::test]
async fn stateless_calls_meet_the_policy_and_only_their_callers_state() {
    let world = finance(json!({})).await;
    let gateway = world.start().await;
    let [first, second, blind] =
        ["first", "second", "blind"].map(|name| user(&world, &gateway, name));
    let discovery = first
        .modern("server/discover", json!({}))
        .answer()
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
            .answer()
            .await
            .reason(),
        "ok"
    );
    assert_eq!(
        first
            .modern("tools/call", payment(500))
            .answer()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(
        paid(first.modern("tools/call", listing()).answer().await),
        [5]
    );
    assert!(paid(second.modern("tools/call", listing()).answer().await).is_empty());
    let tools = blind.modern("tools/list", json!({})).answer().await.json();
    assert_eq!(
        each_text(&tools["result"]["tools"], "name"),
        ["issue_payment"]
    );
}

#[tokio::test]
async fn a_session_meets_the_policy_and_only_its_own_state() {
    let world = finance(json!({})).await;
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
    let (first, second) = (session(&agent).await, session(&agent).await);
    assert_eq!(
        first.ask("tools/call", payment(5)).answer().await.reason(),
        "ok"
    );
    assert_eq!(
        first
            .ask("tools/call", payment(500))
            .answer()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(paid(first.ask("tools/call", listing()).answer().await), [5]);
    assert!(paid(second.ask("tools/call", listing()).answer().await).is_empty());
    assert!(paid(agent.modern("tools/call", listing()).answer().await).is_empty());
}

#[tokio::test]
async fn pins_are_compared_although_sessions_hold_every_process() {
    let mut world = finance(json!({ "pins": "s.lock.json", "processes": { "max": 1 } })).await;
    world.save();
    assert_eq!(world.run(&["pin", "--yes"]).await.code, Some(0));
    let gateway = world.start().await;
    let session = session(&world.agent(&gateway, json!({}))).await;
    assert_eq!(
        session
            .ask("tools/call", payment(5))
            .answer()
            .await
            .reason(),
        "ok"
    );

    // A lock file with another digest calls for a new look.
    world.write(
        "next.lock.json",
        std::fs::read_to_string(world.path("s.lock.json")).unwrap() + "\n",
    );
    world.config["servers"]["s"]["pins"] = json!("next.lock.json");
    world.save();
    gateway.reload().await.unwrap();
    assert_eq!(
        paid(session.ask("tools/call", listing()).answer().await),
        [5]
    );
}
