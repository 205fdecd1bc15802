//! Who may read and change what.

use serde_json::json;

use crate::support::{ADMIN, AUDITOR, MANAGER, TestEnv};

#[tokio::test]
async fn only_auditors_and_admins_read_the_gateways_state() {
    let env = TestEnv::new().await;
    for path in ["/decisions", "/budgets", "/blocks", "/policy"] {
        for (user, status) in [(ADMIN, 200), (AUDITOR, 200), (MANAGER, 403)] {
            assert_eq!(
                env.get(user, path).await.status,
                status,
                "{} {path}",
                user.0
            );
            assert_eq!(
                env.page(user, path).await.status,
                status,
                "{} {path}",
                user.0
            );
        }
    }
    env.get(MANAGER, "/policy")
        .await
        .assert_has(403, "This needs the role auditor or admin.");
}

#[tokio::test]
async fn only_admins_make_changes() {
    let env = TestEnv::new().await;
    let party = json!({ "kind": "user", "name": "rob" });
    for (path, body) in [
        ("/blocks", party.clone()),
        ("/blocks/remove", party),
        ("/budgets/reset", json!({ "budget": "daily" })),
        ("/store/accept-loss", json!({})),
    ] {
        env.post(AUDITOR, path, body)
            .await
            .assert_has(403, "This needs the role admin.");
    }
    assert_eq!(env.records().await, []);
    env.post(ADMIN, "/store/accept-loss", json!({}))
        .await
        .assert_has(409, "There is no loss to accept.");
}

#[tokio::test]
async fn only_auditors_and_admins_get_tabs() {
    let env = TestEnv::new().await;
    let tab = r#"/console/blocks">Blocks</a>"#;
    env.page(AUDITOR, "").await.assert_has(200, tab);
    assert!(!env.page(MANAGER, "").await.text.contains(tab));
}
