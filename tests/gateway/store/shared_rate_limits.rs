//! Rate limits in Redis, and what each kind of call costs there.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_a_rate_limit() {
    let limits = "rate_limits: [{ name: each, rate: 1/day, burst: 10 }, { name: everyone, rate: 1/day, burst: 12, per: [] }]";
    let deployment = Deployment::start(Store::Redis, &allow_all_with(limits)).await;
    let replica = deployment.replica().await;
    let agents = [
        deployment.default_agent(),
        deployment.env.agent(&replica, json!({})),
    ];
    join_all(agents.iter().cycle().take(40).map(|agent| pay(agent, 1))).await;
    assert_eq!(deployment.sent(), 10);
    let refusal = pay(&agents[1], 1).await.refusal();
    assert_eq!(
        [&refusal["reason"], &refusal["rule"]],
        ["rate_limited", "each"]
    );
    assert!(
        (80_000_000..=86_400_001).contains(&refusal["retry_after_ms"].as_u64().unwrap()),
        "{refusal}"
    );

    // The refused calls took nothing from the other limit.
    let other = deployment.agent(json!({ "sub": "user-2" }));
    assert_eq!(
        [pay(&other, 1).await.reason(), pay(&other, 1).await.reason()],
        ["ok", "ok"]
    );
    assert_eq!(pay(&other, 1).await.refusal()["rule"], "everyone");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shared_bucket_refills() {
    let deployment = Deployment::start(
        Store::Redis,
        &allow_all_with("rate_limits: [{ name: l, rate: 2/s, burst: 1 }]"),
    )
    .await;
    until_paid_call_reason(&deployment.default_agent(), "pay", "rate_limited").await;
    until_paid_call_reason(&deployment.default_agent(), "pay", "ok").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn budgets_and_rate_limits_cost_one_round_trip_and_other_calls_none() {
    let policy = "budgets: [{ name: a, tools: pay, max: 99, window: 1d }, { name: b, tools: pay, sum: args.amount, max: 99, window: 1d }]
rate_limits: [{ name: a, rate: 99/day, tools: limited }, { name: b, rate: 99/day, tools: limited, per: [] }]";
    let deployment = Deployment::start(Store::Redis, &allow_all_with(policy)).await;
    let clerk = deployment.default_agent();
    for (tool, round_trips) in [("pay", 10), ("limited", 10), ("plain", 0)] {
        let call = async || {
            assert_eq!(
                clerk.call(tool, json!({ "amount": 1 })).await.reason(),
                "ok"
            )
        };
        // The first call loads its script.
        call().await;
        let calls = async { _ = join_all((0..10).map(|_| call())).await };
        let commands = deployment
            .redis
            .as_ref()
            .unwrap()
            .commands_during(calls)
            .await;
        assert_eq!(commands.len(), round_trips, "{tool}: {commands:#?}");
    }
}
