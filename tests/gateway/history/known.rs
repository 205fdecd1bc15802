//! Known values are a person's own, and are stored as keyed hashes in a bounded set.

use serde_json::json;

use super::*;

on_both_stores!(
    a_value_is_known_to_whoever_read_it_from_its_source,
    a_full_set_forgets_its_oldest_values
);

async fn list(agent: &Agent, tool: &str, payees: impl Iterator<Item = String>) {
    let rows: Vec<_> = payees.map(|payee| json!({ "to": payee })).collect();
    assert_eq!(
        agent
            .call(tool, json!({ "data": { "rows": rows } }))
            .await
            .reason(),
        "ok"
    );
}

async fn a_value_is_known_to_whoever_read_it_from_its_source(store: Store) {
    let mut deployment = Deployment::of(store, two_servers(BANK, WEB).await).await;
    let other = json!({ "sub": "user-2" });
    fetch(&web_agent(&deployment, json!({}))).await;
    fetch(&web_agent(&deployment, other.clone())).await;
    let agent = deployment.default_agent();
    assert_eq!(pay_to(&agent, "synthetic-supplier").await, "policy_denied");
    list(
        &agent,
        "list",
        ["synthetic-supplier".to_owned()].into_iter(),
    )
    .await;
    list(&agent, "search", ["stranger".to_owned()].into_iter()).await;
    let outcomes = wait_for_records(&deployment.env, &["--type", "outcome"], 4).await;
    assert_eq!(outcomes[2]["known"], json!({ "payees": 1 }));

    deployment.crash().await;
    let agent = deployment.agent(json!({ "client_id": "client-2" }));
    assert_eq!(pay_to(&agent, "synthetic-supplier").await, "ok");
    assert_eq!(pay_to(&agent, "Synthetic-Supplier").await, "policy_denied");
    assert_eq!(pay_to(&agent, "stranger").await, "policy_denied");
    assert_eq!(
        pay_to(&deployment.agent(other), "synthetic-supplier").await,
        "policy_denied"
    );
    assert!(!deployment.stored().await.contains("synthetic-supplier"));
}

async fn a_full_set_forgets_its_oldest_values(store: Store) {
    let deployment = Deployment::of(store, two_servers(BANK, WEB).await).await;
    fetch(&web_agent(&deployment, json!({}))).await;
    let agent = deployment.default_agent();
    list(&agent, "list", ["old".to_owned()].into_iter()).await;
    assert_eq!(pay_to(&agent, "old").await, "ok");
    list(&agent, "list", (0..10_001).map(|number| number.to_string())).await;
    for (payee, expected) in [
        ("old", "policy_denied"),
        ("0", "ok"),
        ("9999", "ok"),
        ("10000", "policy_denied"),
    ] {
        assert_eq!(pay_to(&agent, payee).await, expected, "{payee}");
    }
}

#[tokio::test]
async fn a_set_that_another_server_narrows_is_read_as_narrowly() {
    let bank = BANK.replace("name: payees, tools: list", "name: other, tools: list");
    let web = format!(
        "{WEB}\nknown: [{{ name: payees, tools: fetch, values: result..to, per: client }}]"
    );
    let deployment = Deployment::of(Store::Sqlite, two_servers(&bank, &web).await).await;
    list(
        &web_agent(&deployment, json!({})),
        "fetch",
        ["a".to_owned()].into_iter(),
    )
    .await;
    assert_eq!(pay_to(&deployment.default_agent(), "a").await, "ok");
    assert_eq!(
        pay_to(&deployment.agent(json!({ "client_id": "client-2" })), "a").await,
        "policy_denied"
    );
}
