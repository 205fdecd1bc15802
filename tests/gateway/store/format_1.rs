//! `format_1.sql` is a store as format 1 wrote it, with synthetic data. Every later version must
//! read it: never change it.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::*;

const ISSUER: &str = "https://issuer.test";

/// An environment whose issuer and secret are those that the dump was made with.
async fn format_1_env() -> TestEnv {
    let budget = DAILY.replace("24h", "36500d");
    let policy = format!(
        "{}{budget}\n{REPORTS}    expires: 36500d",
        approval_policy(&format!("{MANAGERS}, expires: 36500d"))
    );
    let mut env = TestEnv::new(&policy).await;
    env.config["issuers"] =
        json!([{ "issuer": ISSUER, "jwks_url": format!("{}/keys", env.issuer.url()) }]);
    env.config["keys_file"] = json!("keys.json");
    drop(env.start().await);
    let mut keys: Value =
        serde_json::from_slice(&std::fs::read(env.path("keys.json")).unwrap()).unwrap();
    keys["secret"] = json!(base64url("synthetic, and only for this test"));
    env.write("keys.json", keys.to_string());
    std::fs::remove_dir_all(env.path("state")).unwrap();
    std::fs::create_dir(env.path("state")).unwrap();
    env
}

#[tokio::test]
async fn a_store_of_format_1_keeps_its_meaning() {
    let env = format_1_env().await;
    Connection::open(env.path("state/store.sqlite"))
        .unwrap()
        .execute_batch(include_str!("format_1.sql"))
        .unwrap();
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let clerk = deployment.agent(json!({ "iss": ISSUER }));
    let manager = deployment
        .console_user_with(json!({ "iss": ISSUER, "sub": "manager-1", "roles": ["manager"] }));

    assert_eq!(
        pay(&clerk, 300_000).await.refusal()["remaining"],
        299_899.75
    );
    let waiting = manager.list("approvals").await.remove(0);
    assert_eq!(waiting["arguments"], r#"{"amount":20001}"#);
    assert_eq!(
        pending_approval_id(pay(&clerk, 20_001).await),
        waiting["id"]
    );
    assert_eq!(pay(&clerk, 20_002).await.reason(), "ok");
    assert_eq!(pay(&clerk, 20_003).await.reason(), "approval_rejected");
    assert_eq!(get_report(&clerk, json!("report-1")).await.reason(), "ok");
    assert_eq!(
        pay(
            &deployment.agent(json!({ "iss": ISSUER, "sub": "user-2" })),
            1
        )
        .await
        .refusal()["rule"],
        "blocked"
    );
}

#[tokio::test]
async fn a_newer_or_damaged_store_is_refused() {
    let env = format_1_env().await;
    Connection::open(env.path("state/store.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    let newer = env.run(&["run"]).await;
    assert!(
        newer.code == Some(1) && newer.stderr.contains("format 999"),
        "{newer:?}"
    );
    env.write("state/store.sqlite", "not a database ".repeat(100));
    let damaged = env.run(&["run"]).await;
    assert!(
        damaged.code == Some(1) && damaged.stderr.contains("store.sqlite"),
        "{damaged:?}"
    );
}
