//! Rotates and drops a running gateway's secrets, as its operator would.

use super::{GatewayProcess, TestEnv, stdout_of, string_of};

/// Returns the id of each secret in this state.
pub async fn secrets_in_state(env: &TestEnv, state: &str) -> Vec<String> {
    let mut keys = env.run(&["keys", "list", "--json"]).await.json_lines();
    keys.retain(|key| key["kind"] == "secret" && key["state"] == state);
    keys.iter().map(|key| string_of(&key["id"])).collect()
}

/// Adds a secret, waits until the gateway seals with it, and returns its id.
pub async fn rotate_secret(env: &TestEnv, gateway: &GatewayProcess) -> String {
    stdout_of(env, &["keys", "rotate", "--secret", "--after", "0s"]).await;
    let id = secrets_in_state(env, "current").await.remove(0);
    wait_until_sealing(gateway, &id).await;
    id
}

pub async fn wait_until_sealing(gateway: &GatewayProcess, id: &str) {
    gateway.wait_for_log(&format!(r#""seals":"{id}""#)).await;
}

/// Drops every old secret, and waits until the gateway has only the current one.
pub async fn drop_old_secrets(env: &TestEnv, gateway: &GatewayProcess) {
    for id in secrets_in_state(env, "old").await {
        stdout_of(env, &["keys", "drop", &id]).await;
    }
    let id = secrets_in_state(env, "current").await.remove(0);
    gateway.wait_for_log(&format!(r#""opens":"{id}""#)).await;
}
