//! What a budget's or a rate limit's key may hold, and how many keys one caller may make.

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

on_both_stores!(
    a_claim_in_a_key_is_a_pseudonym_unless_it_is_revealed,
    an_exact_reset_leaves_the_accounts_of_another_per,
    another_keys_file_does_not_refill_a_budget_that_is_keyed_by_a_claim,
    invented_tools_exhaust_only_their_callers_buckets_and_accounts,
    a_short_deadline_is_not_blamed_on_the_store_and_costs_nothing,
);

fn budget(per: &str, more: &str) -> String {
    allow_all_with(&format!(
        "budgets: [{{ name: daily, tools: '*', max: 2, window: 24h, per: {per} }}]\n{more}"
    ))
}

async fn a_claim_in_a_key_is_a_pseudonym_unless_it_is_revealed(store: Store) {
    let deployment = Deployment::start(store, &budget("[claims.patient]", "")).await;
    let agent = deployment.agent(json!({ "patient": "p-secret" }));
    let shown = async || {
        string_of(
            &deployment
                .admin()
                .list("budgets?claims.patient=p-secret")
                .await[0]["key"]["claims.patient"],
        )
    };
    assert_eq!(agent.call_reason("t").await, "ok");
    assert!(shown().await.starts_with('~') && !deployment.stored().await.contains("p-secret"));

    deployment
        .set_policy(&budget(
            "[claims.patient]",
            "audit: { reveal: [claims.patient] }",
        ))
        .await;
    assert_eq!(
        [agent.call_reason("t").await, agent.call_reason("t").await],
        ["ok", "budget_exhausted"]
    );
    let reset = json!({ "budget": "daily", "key": { "claims.patient": "p-secret" } });
    assert_eq!(
        deployment.admin().post("budgets/reset", reset).await.status,
        200
    );
    assert_eq!(
        (
            agent.call_reason("t").await.as_str(),
            shown().await.as_str()
        ),
        ("ok", "p-secret")
    );

    deployment.set_policy(&budget("[claims.patient]", "")).await;
    let reset = json!({ "budget": "daily", "key": { "claims.patient": shown().await } });
    assert!(
        !deployment
            .admin()
            .post("budgets/reset", reset)
            .await
            .body
            .contains("p-secret")
    );
    assert!(deployment.spent().await.is_empty());
}

async fn an_exact_reset_leaves_the_accounts_of_another_per(store: Store) {
    let deployment = Deployment::start(store, &budget("[]", "")).await;
    deployment.default_agent().call_reason("t").await;
    deployment.set_policy(&budget("[user]", "")).await;
    deployment.default_agent().call_reason("t").await;
    let reset = deployment
        .admin()
        .post(
            "budgets/reset",
            json!({ "budget": "daily", "key": {}, "exact": true }),
        )
        .await;
    assert_eq!(reset.json().as_array().map(Vec::len), Some(1), "{reset:?}");
    assert_eq!(
        deployment.admin().list("budgets").await[0]["key"]["user"],
        "user-1"
    );
}

async fn invented_tools_exhaust_only_their_callers_buckets_and_accounts(store: Store) {
    let rate_limit =
        allow_all_with("rate_limits: [{ name: each, rate: 2/day, per: [agent, tool] }]");
    for policy in [rate_limit, budget("[agent, tool]", "")] {
        let deployment = Deployment::start(store, &policy).await;
        let flooder = &deployment.agent(json!({ "client_id": "inventor" }));
        let calls = stream::iter(0..1000)
            .map(async |number| flooder.call_reason(&format!("tool-{number}")).await);
        assert!(
            calls
                .buffer_unordered(8)
                .all(async |reason| reason == "ok")
                .await
        );
        assert_eq!(
            [
                flooder.call_reason("one-more").await,
                flooder.call_reason("tool-7").await
            ],
            ["rate_limited", "ok"]
        );
        assert_eq!(
            deployment.default_agent().call_reason("one-more").await,
            "ok"
        );
    }
}

async fn a_short_deadline_is_not_blamed_on_the_store_and_costs_nothing(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    let clerk = deployment.default_agent();
    assert_eq!(pay(&clerk, 7).await.reason(), "ok");
    let mut may_have_run = 0;
    for milliseconds in (0..60).map(|attempt| attempt % 3) {
        let call = clerk.modern(
            "tools/call",
            json!({ "name": "pay", "arguments": { "amount": 100 } }),
        );
        let response = call
            .header("x-request-timeout-ms", milliseconds)
            .fetch()
            .await;
        assert!(
            ["upstream_timeout", "ok"].contains(&response.reason().as_str()),
            "{response:?}"
        );
        may_have_run += usize::from(response.refusal()["sent"] != false);
    }
    let expected = [(7 + 100 * may_have_run).to_string()];
    eventually("the unsent calls to be refunded", async || {
        (deployment.spent().await == expected).then_some(())
    })
    .await;
}

async fn another_keys_file_does_not_refill_a_budget_that_is_keyed_by_a_claim(store: Store) {
    let deployment = Deployment::start(store, &budget("[claims.patient]", "")).await;
    assert_eq!(
        deployment
            .agent(json!({ "patient": "p-1" }))
            .call_reason("t")
            .await,
        "ok"
    );
    let replica = deployment
        .replica_with(json!({ "keys_file": "other-keys.json" }))
        .await;
    let agent = deployment.env.agent(&replica, json!({ "patient": "p-1" }));
    assert_eq!(agent.call_reason("t").await, "gateway_unavailable");
    replica.wait_for_log("another keys file").await;
    assert_eq!(
        deployment
            .admin()
            .post("budgets/reset", json!({ "budget": "daily" }))
            .await
            .status,
        200
    );
    assert_eq!(agent.call_reason("t").await, "ok");
}
