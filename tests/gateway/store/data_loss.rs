//! A store that comes back empty.

use serde_json::json;

use crate::support::*;

/// Spends the clerk's whole budget, and blocks `user-2`.
async fn prepare(deployment: &Deployment) {
    assert_eq!(
        pay(&deployment.default_agent(), 300_000).await.reason(),
        "ok"
    );
    assert_eq!(
        deployment
            .admin()
            .post("blocks", json!({ "kind": "user", "name": "user-2" }))
            .await
            .status,
        200
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_depend_on_it_are_refused_by_every_replica_until_an_admin_accepts_the_loss() {
    let deployment = Deployment::start(Store::Redis, &allow_all_with(DAILY)).await;
    prepare(&deployment).await;
    let replica = deployment.replica().await;
    let blocked = deployment.agent(json!({ "sub": "user-2" }));
    deployment
        .redis
        .as_ref()
        .unwrap()
        .command(&["FLUSHALL"])
        .await;
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.reason(),
        "gateway_unavailable"
    );
    deployment
        .gateway
        .until_metric("mcp_pep_store_lost 1")
        .await;
    assert_has(
        &wait_for_records(&deployment.env, &["--type", "store_lost"], 1).await[0],
        json!({ "blocks_restored": 1 }),
    );
    assert_eq!(
        [
            blocked.call_reason("plain").await,
            deployment.default_agent().call_reason("plain").await
        ],
        ["policy_denied", "ok"]
    );

    let redis = deployment.redis.as_ref().unwrap();
    redis.command(&["FLUSHALL"]).await;
    redis
        .until(&["HKEYS", "{mcp-pep}:1:blocks:values"], "user-2")
        .await;

    let newcomer = deployment
        .replica_with(json!({ "state_dir": "newcomer", "keys_file": "state/keys.json" }))
        .await;
    for gateway in [&replica, &newcomer] {
        assert_eq!(
            pay(&deployment.env.agent(gateway, json!({})), 1)
                .await
                .reason(),
            "gateway_unavailable"
        );
    }
    assert_eq!(
        deployment
            .manager()
            .run(&deployment, &["store", "accept-loss"])
            .await
            .code,
        Some(1)
    );
    assert_eq!(
        deployment
            .admin()
            .run(&deployment, &["store", "accept-loss", "--reason", "Known."])
            .await
            .code,
        Some(0)
    );
    assert_has(
        &wait_for_records(&deployment.env, &["--type", "loss_accepted"], 1).await[0],
        json!({ "user": "admin-1", "why": "Known." }),
    );
    for gateway in [&deployment.gateway, &replica, &newcomer] {
        let clerk = deployment.env.agent(gateway, json!({}));
        eventually("a payment", async || {
            (pay(&clerk, 1).await.reason() == "ok").then_some(())
        })
        .await;
        assert_eq!(
            deployment
                .env
                .agent(gateway, json!({ "sub": "user-2" }))
                .call_reason("plain")
                .await,
            "policy_denied"
        );
    }
    assert_eq!(
        deployment
            .admin()
            .post("store/accept-loss", json!({}))
            .await
            .status,
        409
    );
}

on_both_stores!(a_loss_while_the_gateway_was_down_refuses_every_call);

async fn a_loss_while_the_gateway_was_down_refuses_every_call(store: Store) {
    let mut deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    prepare(&deployment).await;
    stop_cleanly(&mut deployment.gateway).await;
    match &deployment.redis {
        Some(redis) => drop(redis.command(&["FLUSHALL"]).await),
        None => {
            for ending in ["", "-wal", "-shm"] {
                std::fs::remove_file(deployment.env.path(&format!("state/store.sqlite{ending}")))
                    .ok();
            }
        }
    }
    deployment.gateway = deployment.env.start().await;
    let response = deployment
        .agent(json!({ "sub": "user-2" }))
        .call("plain", json!({}))
        .await;
    assert!(
        response.reason() == "gateway_unavailable" && response.body.contains("lost the data"),
        "{response:?}"
    );
    assert_eq!(deployment.gateway.get("/readyz").await.status, 200);
    assert_eq!(
        deployment
            .admin()
            .post("store/accept-loss", json!({}))
            .await
            .status,
        200
    );
    assert_eq!(pay(&deployment.default_agent(), 1).await.reason(), "ok");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_volatile_stores_loss_is_recorded_and_calls_go_on() {
    let redis = Redis::start("").await;
    let mut env = TestEnv::new(&allow_all_with(DAILY)).await;
    env.config["store"] = json!({ "url": redis.url(), "volatile": true });
    let deployment = Deployment {
        gateway: env.start().await,
        env,
        redis: Some(redis),
    };
    prepare(&deployment).await;
    deployment
        .redis
        .as_ref()
        .unwrap()
        .command(&["FLUSHALL"])
        .await;
    assert_eq!(pay(&deployment.default_agent(), 1).await.reason(), "ok");
    assert_has(
        &wait_for_records(&deployment.env, &["--type", "store_lost"], 1).await[0],
        json!({ "volatile": true }),
    );
    assert_eq!(
        deployment
            .agent(json!({ "sub": "user-2" }))
            .call_reason("plain")
            .await,
        "policy_denied"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_used_ticket_is_not_good_again_once_the_loss_is_accepted() {
    let deployment = Deployment::start(Store::Redis, &allow_all_with(DAILY)).await;
    deployment.env.upstream.respond_with(|received| {
        received.result(json!({ "resultType": "input_required", "requestState": "more" }))
    });
    let clerk = deployment.default_agent();
    let next_round = async |earlier: &TestResponse| {
        let state = &earlier.json()["result"]["requestState"];
        let params = json!({ "name": "pay", "arguments": { "amount": 1 }, "requestState": state });
        clerk.modern("tools/call", params).fetch().await.reason()
    };
    let first = pay(&clerk, 1).await;
    assert_eq!(next_round(&first).await, "ok");

    let redis = deployment.redis.as_ref().unwrap();
    redis.command(&["FLUSHALL"]).await;
    let accepted = deployment
        .admin()
        .post("store/accept-loss", json!({}))
        .await;
    assert_eq!(accepted.status, 200);
    assert_eq!(next_round(&first).await, "invalid_arguments");
    assert_eq!(next_round(&pay(&clerk, 1).await).await, "ok");
}
