//! Many requests and many accounts are read a page at a time.

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

on_both_stores!(
    a_list_of_requests_is_paged_and_leaves_out_long_arguments,
    many_accounts_are_paged_and_all_reset
);

async fn a_list_of_requests_is_paged_and_leaves_out_long_arguments(store: Store) {
    let mut env = TestEnv::new(&approval_policy(MANAGERS)).await;
    env.config["limits"] = json!({ "pending_approvals": 300 });
    let deployment = Deployment::of(store, env).await;
    let clerk = deployment.default_agent();
    let long = pending_approval_id(
        clerk
            .call(
                "pay",
                json!({ "amount": 20_000, "memo": "x".repeat(500_000) }),
            )
            .await,
    );
    for amount in 20_001..20_210 {
        pending_approval_id(pay(&clerk, amount).await);
    }
    let page = deployment.manager().get("approvals").await;
    assert_eq!(page.json().as_array().unwrap().len(), 200);
    assert!(page.body.len() < 200_000 && page.header("link").unwrap().contains("rel=\"next\""));

    let all = deployment
        .manager()
        .run(&deployment, &["approvals", "list", "--json"])
        .await
        .json_lines();
    assert_eq!(
        all.iter()
            .map(|request| string_of(&request["id"]))
            .collect::<std::collections::HashSet<_>>()
            .len(),
        210
    );
    let listed = all.iter().find(|request| request["id"] == long).unwrap();
    assert!(listed["arguments"].is_null() && listed["arguments_size"].as_u64() > Some(500_000));
    assert!(
        deployment
            .manager()
            .run(&deployment, &["approvals", "show", &long])
            .await
            .stdout
            .contains(&"x".repeat(500_000))
    );
}

async fn many_accounts_are_paged_and_all_reset(store: Store) {
    const ACCOUNTS: usize = 1300;
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    let client = http();
    let agents = (0..ACCOUNTS).map(|number| Agent {
        http: client.clone(),
        ..deployment.agent(json!({ "sub": format!("user-{number}") }))
    });
    stream::iter(agents)
        .for_each_concurrent(8, async |agent| {
            assert_eq!(pay(&agent, 1).await.reason(), "ok")
        })
        .await;

    let admin = deployment.admin();
    assert!(admin.list("budgets").await.len() < ACCOUNTS);
    assert_eq!(admin.list("budgets?user=user-999").await.len(), 1);
    assert_eq!(
        admin
            .run(&deployment, &["budgets", "show", "--json"])
            .await
            .json_lines()
            .len(),
        ACCOUNTS
    );
    if let Some(redis) = &deployment.redis {
        // No one command reads them all.
        let commands = redis
            .commands_during(async { drop(admin.list("budgets?user=user-999").await) })
            .await;
        assert!(
            commands
                .iter()
                .filter(|command| command.contains(":budgets:"))
                .count()
                > 1,
            "{commands:?}"
        );
    }
    let reset = admin
        .post("budgets/reset", json!({ "budget": "daily" }))
        .await;
    assert_eq!(
        reset.header("x-total-count"),
        Some(ACCOUNTS.to_string().as_str())
    );
    assert!(deployment.spent().await.is_empty());
    assert_eq!(
        deployment.records(&["--type", "budget_reset"]).await.len(),
        ACCOUNTS
    );
}

#[tokio::test]
async fn a_reset_that_outlasts_the_idle_watch_is_not_cut() {
    let mut env = TestEnv::new(&allow_all_with(DAILY)).await;
    env.config["limits"] = json!({ "header_timeout": "100ms" });
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let call = || {
        deployment.default_agent().modern(
            "tools/call",
            json!({ "name": "pay", "arguments": { "amount": 1 } }),
        )
    };
    eventually("a charge", async || call().send().await.ok()).await;
    let lock = rusqlite::Connection::open(deployment.env.path("state/store.sqlite")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    // The store gives up long after the watch would have closed the connection.
    let response = deployment
        .admin()
        .post("budgets/reset", json!({ "budget": "daily" }))
        .await;
    assert!([503, 504].contains(&response.status), "{response:?}");
}
