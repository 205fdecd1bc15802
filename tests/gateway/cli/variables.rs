//! Commands that run without some of their environment variables.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::*;

const UNSET: &str = "${MCP_PEP_TEST_UNSET}";
const UNSET_ERROR: &str = "`MCP_PEP_TEST_UNSET` is not set";

/// Returns a folder whose configuration has an unset variable in many places that no client needs.
async fn env_with_unset_variables() -> TestEnv {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let key = rcgen::KeyPair::generate().unwrap();
    env.write("dev-key.pem", key.serialize_pem());
    std::fs::create_dir(env.path("teams")).unwrap();
    let team = json!({ "url": UNSET, "policy": "team.policy.yaml", "issuers": ["development"] });
    env.write("teams/team.yaml", team.to_string());
    env.config = json!({
        "listen": "127.0.0.1:8080",
        "admin": { "listen": UNSET },
        "store": UNSET,
        "issuers": [
            { "issuer": "development", "dev_key_file": "dev-key.pem" },
            { "issuer": "https://login.test", "introspection": { "client_id": "c", "client_secret": UNSET } },
        ],
        "sign_in": { "issuer": "development", "session": UNSET },
        "approval_webhook": { "url": UNSET, "secret": UNSET },
        "servers": { "s": {
            "url": UNSET,
            "path": "/${MCP_PEP_TEST_UNSET:-fallback}",
            "issuers": ["development"],
            "timeout": UNSET,
            "credential": { "header": { "file": UNSET } },
            "policy": "policy.yaml",
        } },
        "servers_dir": { "path": "teams", "permit": { "team": ["environment"] } },
    });
    env.save();
    env
}

async fn audience_of_token(env: &TestEnv, server: &str) -> Value {
    let token = stdout_of(env, &["token", "--server", server]).await;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
    serde_json::from_slice::<Value>(&claims.unwrap()).unwrap()["aud"].take()
}

#[tokio::test]
async fn token_and_client_do_without_the_variables_of_other_settings() {
    let env = env_with_unset_variables().await;
    assert_says(&stderr_of_failure(&env, &["check"]).await, &[UNSET_ERROR]);
    let server_url = "http://127.0.0.1:8080/fallback";
    let team_url = "http://127.0.0.1:8080/team/mcp";
    assert_eq!(audience_of_token(&env, "s").await, server_url);
    assert_eq!(audience_of_token(&env, "team").await, team_url);
    let printed = stdout_of(&env, &["client", "cursor"]).await;
    assert_eq!(
        serde_json::from_str::<Value>(&printed).unwrap()["mcpServers"],
        json!({ "s": { "url": server_url }, "team": { "url": team_url } })
    );
}

#[tokio::test]
async fn an_unset_variable_is_an_error_in_a_setting_that_the_command_needs() {
    let mut env = env_with_unset_variables().await;
    env.config["public_url"] = json!("http://localhost:8080");
    env.config["servers"]["s"]["audiences"] = json!(["api"]);
    env.config["endpoints"] = json!({ "all": { "servers": ["s"], "issuers": ["development"] } });
    let complete = env.config.clone();
    for pointer in [
        "/listen",
        "/public_url",
        "/issuers/0/issuer",
        "/issuers/0/dev_key_file",
        "/sign_in/issuer",
        "/servers/s/path",
        "/servers/s/audiences/0",
        "/servers/s/issuers/0",
        "/servers_dir/path",
        "/endpoints/all/servers/0",
    ] {
        env.config = complete.clone();
        *env.config.pointer_mut(pointer).unwrap() = json!(UNSET);
        env.save();
        for command in [&["token", "--server", "s"][..], &["client", "cursor"]] {
            let error = stderr_of_failure(&env, command).await;
            assert!(error.contains(UNSET_ERROR), "{pointer}: {error}");
        }
    }
    assert_says(&stderr_of_failure(&env, &["status"]).await, &[UNSET_ERROR]);
}

#[tokio::test]
async fn a_teams_file_needs_its_permits_for_these_commands_too() {
    let mut env = env_with_unset_variables().await;
    env.config["servers_dir"] = json!("teams");
    env.save();
    for (key, value, permit) in [
        ("url", UNSET, "[environment]"),
        ("audiences", "another", "[audiences]"),
    ] {
        let team = json!({ key: value, "issuers": ["development"] });
        env.write("teams/team.yaml", team.to_string());
        let error = stderr_of_failure(&env, &["token", "--server", "team"]).await;
        assert_says(&error, &[permit]);
        stdout_of(&env, &["token", "--server", "s"]).await;
        let client = env.run(&["client", "cursor"]).await;
        assert_says(&client.stderr, &["`team` does not load"]);
        assert_says(&client.stdout, &["/fallback"]);
        assert!(!client.stdout.contains("/team/"), "{client:?}");
    }
}

#[tokio::test]
async fn without_its_token_a_command_says_how_to_get_one() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let url = format!("{}/pep", env.upstream.origin);
    for token in [None, Some(" \n")] {
        let mut command = env.command(&["block", "--url", &url]);
        match token {
            Some(token) => command.env("MCP_PEP_TOKEN", token),
            None => command.env_remove("MCP_PEP_TOKEN"),
        };
        let output = CommandOutput::of(command).await;
        assert_eq!(output.code, Some(1), "{output:?}");
        let audience = format!("the audience {url}/console");
        assert_says(
            &output.stderr,
            &["export MCP_PEP_TOKEN=$(mcp-pep token --console", &audience],
        );
    }
    assert!(env.upstream.received_requests().is_empty());
}

#[tokio::test]
async fn pin_says_whose_token_an_exchange_needs() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let token_url = format!("{}/token", env.issuer.url());
    let exchange =
        json!({ "token_url": token_url, "client_id": "c", "client_secret": "synthetic" });
    env.config["servers"]["s"]["credential"] = json!({ "exchange": exchange });
    env.config["servers"]["s"]["pins"] = json!("s.lock.json");
    env.save();
    let mut command = env.command(&["pin", "--yes"]);
    command.env("MCP_PEP_TOKEN", "");
    let output = CommandOutput::of(command).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_says(&output.stderr, &["sign in at the issuer", "MCP_PEP_TOKEN"]);
}
