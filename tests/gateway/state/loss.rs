//! A store that comes back empty.

use serde_json::json;

use super::site::*;
use crate::audit::trail::{assert_has, records, stop};
use crate::support::*;

/// Spends the clerk's whole budget, and blocks `user-2`.
async fn prepare(site: &Site) {
    assert_eq!(pay(&site.clerk(), 300_000).await.reason(), "ok");
    assert_eq!(
        site.admin()
            .post("blocks", json!({ "kind": "user", "name": "user-2" }))
            .await
            .status,
        200
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_depend_on_it_are_refused_by_every_replica_until_an_admin_accepts_the_loss() {
    let site = Site::start(Store::Redis, &allowing(DAILY)).await;
    prepare(&site).await;
    let (replica, blocked) = (site.replica().await, site.agent(json!({ "sub": "user-2" })));
    site.redis.as_ref().unwrap().ask(&["FLUSHALL"]).await;
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "gateway_unavailable");
    site.gateway.until_metric("mcp_pep_store_lost 1").await;
    assert_has(
        &records(&site.world, &["--type", "store_lost"], 1).await[0],
        json!({ "blocks_restored": 1 }),
    );
    assert_eq!(
        [
            blocked.tries("plain").await,
            site.clerk().tries("plain").await
        ],
        ["policy_denied", "ok"]
    );

    let redis = site.redis.as_ref().unwrap();
    redis.ask(&["FLUSHALL"]).await;
    redis
        .until(&["HKEYS", "{mcp-pep}:1:blocks:values"], "user-2")
        .await;

    let newcomer = site
        .replica_with(json!({ "state_dir": "newcomer", "keys_file": "state/keys.json" }))
        .await;
    for gateway in [&replica, &newcomer] {
        assert_eq!(
            pay(&site.world.agent(gateway, json!({})), 1).await.reason(),
            "gateway_unavailable"
        );
    }
    assert_eq!(
        site.manager()
            .run(&site, &["store", "accept-loss"])
            .await
            .code,
        Some(1)
    );
    assert_eq!(
        site.admin()
            .run(&site, &["store", "accept-loss", "--reason", "Known."])
            .await
            .code,
        Some(0)
    );
    assert_has(
        &records(&site.world, &["--type", "loss_accepted"], 1).await[0],
        json!({ "user": "admin-1", "why": "Known." }),
    );
    for gateway in [&site.gateway, &replica, &newcomer] {
        let clerk = site.world.agent(gateway, json!({}));
        eventually("a payment", async || {
            (pay(&clerk, 1).await.reason() == "ok").then_some(())
        })
        .await;
        assert_eq!(
            site.world
                .agent(gateway, json!({ "sub": "user-2" }))
                .tries("plain")
                .await,
            "policy_denied"
        );
    }
    assert_eq!(
        site.admin()
            .post("store/accept-loss", json!({}))
            .await
            .status,
        409
    );
}

on_both_stores!(a_loss_while_the_gateway_was_down_refuses_every_call);

async fn a_loss_while_the_gateway_was_down_refuses_every_call(store: Store) {
    let mut site = Site::start(store, &allowing(DAILY)).await;
    prepare(&site).await;
    stop(&mut site.gateway).await;
    match &site.redis {
        Some(redis) => drop(redis.ask(&["FLUSHALL"]).await),
        None => {
            for ending in ["", "-wal", "-shm"] {
                std::fs::remove_file(site.world.path(&format!("state/store.sqlite{ending}"))).ok();
            }
        }
    }
    site.gateway = site.world.start().await;
    let answer = site
        .agent(json!({ "sub": "user-2" }))
        .call("plain", json!({}))
        .await;
    assert!(
        answer.reason() == "gateway_unavailable" && answer.body.contains("lost the data"),
        "{answer:?}"
    );
    assert_eq!(site.gateway.get("/readyz").await.status, 200);
    assert_eq!(
        site.admin()
            .post("store/accept-loss", json!({}))
            .await
            .status,
        200
    );
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "ok");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_volatile_stores_loss_is_recorded_and_calls_go_on() {
    let redis = super::redis_server::Redis::start("").await;
    let mut world = World::new(&allowing(DAILY)).await;
    world.config["store"] = json!({ "url": redis.url(), "volatile": true });
    let site = Site {
        gateway: world.start().await,
        world,
        redis: Some(redis),
    };
    prepare(&site).await;
    site.redis.as_ref().unwrap().ask(&["FLUSHALL"]).await;
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "ok");
    assert_has(
        &records(&site.world, &["--type", "store_lost"], 1).await[0],
        json!({ "volatile": true }),
    );
    assert_eq!(
        site.agent(json!({ "sub": "user-2" })).tries("plain").await,
        "policy_denied"
    );
}
