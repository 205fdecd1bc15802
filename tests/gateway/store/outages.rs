//! A store that is down refuses the calls that need it, and no others.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_dead_redis_refuses_only_what_needs_it_until_it_is_back() {
    let limit = "rate_limits: [{ name: l, rate: 100/s, tools: limited }]";
    let mut deployment = Deployment::start(
        Store::Redis,
        &format!("{}{DAILY}\n{limit}\n{REPORTS}", approval_policy(MANAGERS)),
    )
    .await;
    let clerk = deployment.default_agent();
    assert_eq!(pay(&clerk, 100).await.reason(), "ok");
    add_block(&deployment, "user", "user-2").await;
    deployment.redis.as_mut().unwrap().kill();

    for tool in ["pay", "pay_large", "limited", "start_cohort_report"] {
        let error = clerk
            .call(
                tool,
                json!({ "amount": if tool == "pay" { 1 } else { 20_000 } }),
            )
            .await
            .json()["error"]
            .clone();
        assert_eq!(
            (&error["code"], &error["data"]["action"]),
            (&json!(-31503), &json!("retry")),
            "{tool}"
        );
    }
    assert_eq!(
        (
            get_report(&clerk, json!("a")).await.reason().as_str(),
            deployment.sent()
        ),
        ("gateway_unavailable", 1)
    );
    assert_eq!(clerk.call("plain", json!({})).await.reason(), "ok");
    assert_eq!(
        deployment
            .agent(json!({ "sub": "user-2" }))
            .call("plain", json!({}))
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(deployment.admin().get("budgets").await.status, 503);
    let is_shown = async || {
        deployment
            .gateway
            .get_admin("/metrics")
            .await
            .body
            .contains("mcp_pep_store_up 0")
            .then_some(())
    };
    eventually("the metric", is_shown).await;
    assert_eq!(deployment.gateway.get_admin("/readyz").await.status, 200);

    deployment.redis.as_mut().unwrap().launch().await;
    until_paid_call_reason(&clerk, "limited", "ok").await;
    assert_eq!(deployment.spent().await, ["100"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_redis_is_given_up_on() {
    let deployment = Deployment::start(Store::Redis, &allow_all_with(DAILY)).await;
    let redis = deployment.redis.as_ref().unwrap();
    redis.signal(Signal::STOP);
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.reason(),
        "gateway_unavailable"
    );
    assert_eq!(
        deployment
            .default_agent()
            .call("plain", json!({}))
            .await
            .reason(),
        "ok"
    );
    redis.signal(Signal::CONT);
    until_paid_call_reason(&deployment.default_agent(), "pay", "ok").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_gateway_that_starts_first_serves_nobody_until_it_knows_the_blocks() {
    let mut deployment = Deployment::start(Store::Redis, ALLOW_ALL).await;
    deployment.redis.as_mut().unwrap().kill();
    let early = deployment.replica().await;
    let clerk = deployment.env.agent(&early, json!({}));
    assert_eq!(pay(&clerk, 1).await.reason(), "gateway_unavailable");
    assert_eq!(early.get_admin("/readyz").await.status, 503);
    deployment.redis.as_mut().unwrap().launch().await;
    until_paid_call_reason(&clerk, "pay", "ok").await;
}
