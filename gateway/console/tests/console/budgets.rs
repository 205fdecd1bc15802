//! Listing and resetting accounts.

use mcp_pep_audit::record::Record;
use mcp_pep_state::store::NEVER;
use serde_json::json;

use crate::support::{ADMIN, AUDITOR, TestEnv};

/// Opens `user`'s account under the daily budget, as a charge does.
async fn open_account(env: &TestEnv, user: &str) {
    let name = format!(r#"{{"server":"finance","budget":"daily","key":[["user","{user}"]]}}"#);
    env.put("budgets", &name, "").await;
    env.put(&format!("budget:{name}"), &format!("{NEVER:015}"), "1")
        .await;
}

#[tokio::test]
async fn a_reset_clears_only_the_accounts_that_it_names() {
    let env = TestEnv::new().await;
    open_account(&env, "ann").await;
    open_account(&env, "bob").await;
    env.page(AUDITOR, "/budgets")
        .await
        .assert_has(200, "in 24 h");

    let reply = env
        .post(
            ADMIN,
            "/budgets/reset",
            json!({ "budget": "daily", "key": { "user": "ann" } }),
        )
        .await;
    assert_eq!(reply.headers["x-total-count"], "1");
    assert_eq!(
        env.get(AUDITOR, "/budgets?user=ann").await.json(),
        json!([])
    );
    env.get(AUDITOR, "/budgets")
        .await
        .assert_has(200, r#""key":{"user":"bob"}"#);

    let records = env.records().await;
    let [Record::ActBegun(_), Record::BudgetReset(reset)] = records.as_slice() else {
        panic!("{records:?}");
    };
    assert_eq!(reset.key, Some(vec!["user=ann".into()]));
}

#[tokio::test]
async fn a_reset_must_name_a_budget_in_use() {
    let env = TestEnv::new().await;
    open_account(&env, "ann").await;
    for (body, status) in [
        (json!({}), 400),
        (json!({ "budget": "other" }), 404),
        (json!({ "budget": "daily", "exact": true }), 404),
    ] {
        assert_eq!(env.post(ADMIN, "/budgets/reset", body).await.status, status);
    }
}
