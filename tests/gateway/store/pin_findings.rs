//! What one gateway finds changed stays refused by its replicas, and after a restart.

use serde_json::json;

use crate::support::*;

on_both_stores!(a_finding_holds_on_every_replica_and_after_a_restart_until_the_pins_are_renewed);

async fn a_finding_holds_on_every_replica_and_after_a_restart_until_the_pins_are_renewed(
    store: Store,
) {
    let PinnedEnv { env, catalog } = PinnedEnv::new(ALLOW_ALL).await;
    let mut deployment = Deployment::of(store, env).await;
    let replica = deployment.replica().await;
    let elsewhere = deployment.env.agent(&replica, json!({}));
    assert_eq!(
        [
            deployment.default_agent().call_reason("work").await,
            elsewhere.call_reason("work").await
        ],
        ["ok", "ok"]
    );

    let honest = catalog.lock().clone();
    catalog.lock()["tools"][2]["description"] = json!("Changed.");
    assert!(
        !listed_names(&deployment.default_agent(), "tools/list", "tools")
            .await
            .contains(&"work".to_owned())
    );
    *catalog.lock() = honest;
    elsewhere.until_reason("work", "definition_changed").await;
    drop(replica);
    deployment.crash().await;
    assert_eq!(
        deployment.default_agent().call_reason("work").await,
        "definition_changed"
    );

    assert_eq!(
        deployment
            .env
            .run(&["pin", "--renew", "--yes", "--by", "reviewer-2"])
            .await
            .code,
        Some(0)
    );
    deployment.gateway.reload().await.unwrap();
    assert_eq!(deployment.default_agent().call_reason("work").await, "ok");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_finding_that_a_failover_drops_is_written_back() {
    let PinnedEnv { env, catalog } = PinnedEnv::new(ALLOW_ALL).await;
    let deployment = Deployment::of(Store::Redis, env).await;
    let redis = deployment.redis.as_ref().unwrap();
    catalog.lock()["tools"][2]["description"] = json!("Changed.");
    listed_names(&deployment.default_agent(), "tools/list", "tools").await;
    let is_stored = async || deployment.stored().await.contains(":work").then_some(());
    eventually("the finding", is_stored).await;

    let drop_finding = "for _, key in ipairs(redis.call('KEYS', '*:values')) do if redis.call('HDEL', key, 'tools:work') == 1 then return 'dropped' end end";
    assert_eq!(
        redis.command(&["EVAL", drop_finding, "0"]).await,
        "dropped\n"
    );
    redis.command(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    eventually("the finding to be written back", is_stored).await;
}
