//! The order of the page of budgets, for which each store adds up accounts in its own way.

use serde_json::json;

use super::browser::*;
use crate::support::*;

on_both_stores!(what_has_come_back_does_not_make_an_account_full);

async fn what_has_come_back_does_not_make_an_account_full(store: Store) {
    let redis = match store {
        Store::Redis => Some(Redis::start("").await),
        Store::Sqlite => None,
    };
    let console = ConsoleFixture::with(|config| {
        if let Some(redis) = &redis {
            config["store"] = json!(redis.url());
        }
    })
    .await;
    let spend = async |user: &str, amount, window| {
        let policy = allow_all_with(&DAILY.replace("24h", window));
        console.env.write("policy.yaml", &policy);
        console.gateway.reload().await.unwrap();
        let agent = console.env.agent(&console.gateway, json!({ "sub": user }));
        assert_eq!(pay(&agent, amount).await.reason(), "ok");
    };
    spend("early", 10, "24h").await;
    spend("little", 5, "24h").await;
    spend("steady", 200, "24h").await;
    spend("early", 9000, "1s").await;

    let auditor = console.as_role(AUDITOR).await;
    eventually("the large charge to come back", async || {
        let page = auditor.clone().text("/budgets").await;
        (!page.contains("9010")).then_some(())
    })
    .await;
    let page = auditor.clone().text("/budgets").await;
    let places = ["steady", "early", "little"].map(|user| page.find(user).unwrap());
    assert!(places.is_sorted(), "{page}");
}
