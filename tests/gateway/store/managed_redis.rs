//! Services that hide `CONFIG` or parts of `INFO`.

use serde_json::json;

use super::redis_endpoint::Endpoint;
use super::redis_setups::{env_with_store, refused_at_start, spend};
use crate::support::*;

const NO_CONFIG: &str = "rename-command CONFIG \"\"";
const EVICTION: &str = "does not show its maxmemory-policy";
const DURABILITY: &str = "does not show whether it has a replica";

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_cannot_be_checked_is_said_at_start() {
    let cases: [(&str, &[&str], &[&str]); 4] = [
        ("", &[], &[]),
        ("", &["maxmemory_policy"], &[EVICTION]),
        (
            "",
            &["aof_enabled", "role", "run_id", "cluster_enabled"],
            &[DURABILITY],
        ),
        ("rename-command INFO \"\"", &[], &[EVICTION, DURABILITY]),
    ];
    for (settings, hidden, warnings) in cases {
        let redis = Redis::start(&format!("{NO_CONFIG}\n{settings}")).await;
        let endpoint = Endpoint::start(&redis, hidden).await;
        let gateway = spend(&env_with_store(json!(endpoint.url)).await).await;
        for warning in [EVICTION, DURABILITY] {
            let expected = usize::from(warnings.contains(&warning));
            assert_eq!(gateway.logged(warning).len(), expected, "{hidden:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_eviction_policy_that_only_config_shows_is_refused() {
    let redis = Redis::start("maxmemory-policy allkeys-lru").await;
    let endpoint = Endpoint::start(&redis, &["maxmemory_policy"]).await;
    refused_at_start(json!(endpoint.url), "is allkeys-lru").await;
}
