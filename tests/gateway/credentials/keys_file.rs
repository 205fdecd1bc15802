use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_keys_file_is_made_and_rotated_with_no_configuration() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    std::fs::remove_file(env.path("gateway.yaml")).ok();
    assert_eq!(env.run(&["keys", "init"]).await.code, Some(0));
    let path = env.path("keys.json");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let first = std::fs::read(&path).unwrap();
    let again = env.run(&["keys", "init", "--out", "keys.json"]).await;
    assert!(
        again.code == Some(1) && again.stderr.contains("exists already"),
        "{again:?}"
    );
    assert_eq!(std::fs::read(&path).unwrap(), first);

    assert_eq!(
        env.run(&["keys", "rotate", "--file", "keys.json"])
            .await
            .code,
        Some(0)
    );
    env.config["keys_file"] = json!("keys.json");
    let gateway = env.start().await;
    assert_eq!(
        gateway.get("/.well-known/jwks.json").await.json()["keys"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}
