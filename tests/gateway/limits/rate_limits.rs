//! Rates are per day, so that no bucket refills during a test.

use serde_json::json;

use crate::support::*;

fn limited(limits: &str) -> String {
    format!("rules: [{{ name: r, effect: allow, tools: [a, b] }}]\nrate_limits: [{limits}]")
}

/// How many calls pass before one is limited.
async fn spend(agent: &Agent, tool: &str) -> usize {
    for passed in 0..50 {
        match agent.call_reason(tool).await.as_str() {
            "ok" => {}
            "rate_limited" => return passed,
            other => panic!("{other}"),
        }
    }
    panic!("no limit was reached")
}

#[tokio::test]
async fn each_agent_and_user_has_a_bucket_that_a_new_token_does_not_refill() {
    let (env, gateway) = serve(&limited("{ name: l, rate: 1/day, burst: 3 }")).await;
    for (claims, expected) in [
        (json!({}), 3),
        (json!({ "jti": "refreshed" }), 0),
        (json!({ "client_id": "client-2" }), 3),
        (json!({ "act": { "sub": "bot" } }), 3),
        (json!({ "sub": "user-2" }), 3),
    ] {
        assert_eq!(
            spend(&env.agent(&gateway, claims.clone()), "a").await,
            expected,
            "{claims}"
        );
    }
    assert_eq!(env.upstream.received_requests().len(), 12);
}

#[tokio::test]
async fn calls_at_once_get_no_more_than_the_burst() {
    let limits = "{ name: l, rate: 5/day }, { name: shared, rate: 9/day, per: [] }";
    let (env, gateway) = serve(&limited(limits)).await;
    let agent = env.agent(&gateway, json!({}));
    let reasons = futures_util::future::join_all((0..40).map(|_| agent.call_reason("a"))).await;
    assert_eq!(reasons.iter().filter(|reason| *reason == "ok").count(), 5);
}

#[tokio::test]
async fn a_call_that_one_limit_refuses_costs_nothing_under_another() {
    let limits = "{ name: all, rate: 5/day, per: [claims.tenant] }, { name: only-a, rate: 2/day, tools: [a] }";
    let (env, gateway) = serve(&limited(limits)).await;
    let agent = env.agent(&gateway, json!({ "tenant": "t-1" }));
    assert_eq!([spend(&agent, "a").await, spend(&agent, "a").await], [2, 0]);
    assert_eq!(agent.call("a", json!({})).await.refusal()["rule"], "only-a");
    assert_eq!(
        spend(
            &env.agent(&gateway, json!({ "tenant": "t-1", "sub": "user-2" })),
            "b"
        )
        .await,
        3
    );
    assert_eq!(
        env.agent(&gateway, json!({})).call_reason("b").await,
        "policy_denied",
        "a missing key refuses"
    );
}

#[tokio::test]
async fn denials_and_lists_count_but_handshakes_cancellations_and_replies_still_pass() {
    let (env, gateway) = serve(&limited("{ name: l, rate: 3/day }")).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("unnamed").await, "policy_denied");
    assert_eq!(
        agent.modern("tools/list", json!({})).fetch().await.reason(),
        "ok"
    );
    assert_eq!(spend(&agent, "a").await, 1);
    for request in [
        agent.initialize(LEGACY),
        agent.modern("server/discover", json!({})),
        agent.legacy("ping", json!({})),
    ] {
        assert_eq!(request.fetch().await.reason(), "ok");
    }
    for request in [
        agent.notify("notifications/initialized", json!({})),
        agent.notify("notifications/cancelled", json!({ "requestId": 1 })),
        agent.raw(r#"{"jsonrpc":"2.0","id":7,"result":{}}"#),
    ] {
        assert_eq!(request.fetch().await.status, 202);
    }
}

#[tokio::test]
async fn a_bucket_refills() {
    let (env, gateway) = serve(&limited("{ name: l, rate: 2/s, burst: 1 }")).await;
    let agent = env.agent(&gateway, json!({}));
    agent.until_reason("a", "rate_limited").await;
    agent.until_reason("a", "ok").await;
}

#[tokio::test]
async fn what_was_spent_stays_spent_over_reloads() {
    let (env, gateway) = serve(&limited("{ name: l, rate: 3/day }")).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(spend(&agent, "a").await, 3);
    for (limits, left) in [
        ("{ name: l, rate: 3/day }", 0),
        (
            "{ name: first, rate: 100/day }, { name: l, rate: 3/day }",
            0,
        ),
        ("{ name: l, rate: 3/h }", 0),
        ("{ name: l, rate: 5/day }", 2),
        ("{ name: l, rate: 2/day }", 0),
    ] {
        env.write("policy.yaml", limited(limits));
        gateway.reload().await.unwrap();
        assert_eq!(spend(&agent, "a").await, left, "{limits}");
    }
}
