//! What one gateway finds changed stays refused by its replicas, and after a restart.

use serde_json::json;

use super::site::*;
use crate::authoring::catalogue::{Pinned, listed};
use crate::support::*;

on_both_stores!(a_finding_holds_on_every_replica_and_after_a_restart_until_the_pins_are_renewed);

async fn a_finding_holds_on_every_replica_and_after_a_restart_until_the_pins_are_renewed(
    store: Store,
) {
    let Pinned { world, catalogue } = Pinned::new(ALLOW_ALL).await;
    let mut site = Site::of(store, world).await;
    let replica = site.replica().await;
    let elsewhere = site.world.agent(&replica, json!({}));
    assert_eq!(
        [
            site.clerk().tries("work").await,
            elsewhere.tries("work").await
        ],
        ["ok", "ok"]
    );

    let honest = catalogue.lock().clone();
    catalogue.lock()["tools"][2]["description"] = json!("Changed.");
    assert!(
        !listed(&site.clerk(), "tools/list", "tools")
            .await
            .contains(&"work".to_owned())
    );
    *catalogue.lock() = honest;
    elsewhere.until_reason("work", "definition_changed").await;
    drop(replica);
    site.crash().await;
    assert_eq!(site.clerk().tries("work").await, "definition_changed");

    assert_eq!(
        site.world
            .run(&["pin", "--renew", "--yes", "--by", "reviewer-2"])
            .await
            .code,
        Some(0)
    );
    site.gateway.reload().await.unwrap();
    assert_eq!(site.clerk().tries("work").await, "ok");
}
