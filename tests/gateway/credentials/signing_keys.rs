//! The keys behind minted tokens, with `keys rotate` and `keys drop`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const KEY_SET: &str = "/.well-known/jwks.json";

/// The id of the published key that signs for a new caller's token.
async fn signer(env: &TestEnv, gateway: &GatewayProcess) -> String {
    assert_eq!(env.agent(gateway, json!({})).call_reason("t").await, "ok");
    verify_jwt(
        &last_token(&env.upstream),
        gateway.get(KEY_SET).await.json(),
    )
    .0
    .kid
    .unwrap()
}

async fn until_published(gateway: &GatewayProcess, ids: &[&str]) {
    let is_so = async || strings_at(&gateway.get(KEY_SET).await.json()["keys"], "kid") == ids;
    eventually("the key set", async || is_so().await.then_some(())).await;
}

/// The id of the one key that was added.
async fn rotate(env: &TestEnv, options: &[&str]) -> String {
    let output = env.run(&[&["keys", "rotate"], options].concat()).await;
    assert_eq!(
        (output.code, output.stdout.lines().count()),
        (Some(0), 1),
        "{output:?}"
    );
    output.stdout.split(' ').nth(4).unwrap().to_owned()
}

fn keys_file(env: &TestEnv) -> Value {
    serde_json::from_slice(&std::fs::read(env.path("state/keys.json")).unwrap()).unwrap()
}

/// Stands for time passing.
fn age_keys(env: &TestEnv, seconds: i64) {
    let mut file = keys_file(env);
    for key in file["signing"].as_array_mut().unwrap() {
        key["signs_from"] = json!(key["signs_from"].as_i64().unwrap() - seconds);
    }
    env.write("aged", file.to_string());
    std::fs::rename(env.path("aged"), env.path("state/keys.json")).unwrap();
}

#[tokio::test]
async fn each_algorithm_mints_a_token_that_the_key_set_verifies() {
    let (mut env, gateway) = serve(ALLOW_ALL).await;
    for alg in ["ES256", "ES384", "RS256", "RS384", "PS256", "EdDSA"] {
        env.config["servers"]["s"]["credential"] = json!({ "mint": { "alg": alg } });
        env.save();
        gateway.reload().await.unwrap();
        assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
        let key_set = gateway.get(KEY_SET).await.json();
        assert!(
            key_set["keys"]
                .as_array()
                .unwrap()
                .iter()
                .all(|key| key.get("d").is_none())
        );
        let (header, claims) = verify_jwt(&last_token(&env.upstream), key_set);
        assert_eq!([&json!(header.alg), &claims["sub"]], [alg, "user-1"]);
    }
    assert_eq!(env.run(&["keys", "rotate"]).await.stdout.lines().count(), 6);
}

#[tokio::test]
async fn a_key_is_published_before_it_signs_and_until_its_tokens_are_over() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let old = signer(&env, &gateway).await;
    let new = rotate(&env, &[]).await;
    until_published(&gateway, &[&old, &new]).await;
    assert_eq!(signer(&env, &gateway).await, old);

    age_keys(&env, 3600);
    eventually("the new key to sign", async || {
        (signer(&env, &gateway).await == new).then_some(())
    })
    .await;
    until_published(&gateway, &[&old, &new]).await;
    age_keys(&env, 601);
    until_published(&gateway, &[&new]).await;
    rotate(&env, &[]).await;
    assert_eq!(keys_file(&env)["signing"].as_array().unwrap().len(), 2);
    assert_eq!(gateway.logged("\"reloaded\"").len(), 0);
}

#[tokio::test]
async fn an_urgent_rotation_drops_a_waiting_key_and_keeps_the_files_mode() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    std::fs::set_permissions(env.path("state/keys.json"), Permissions::from_mode(0o640)).unwrap();
    let old = signer(&env, &gateway).await;
    rotate(&env, &[]).await;
    let urgent = rotate(&env, &["--after", "0s"]).await;
    until_published(&gateway, &[&old, &urgent]).await;
    assert_eq!(signer(&env, &gateway).await, urgent);
    assert_eq!(
        env.path("state/keys.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[tokio::test]
async fn a_damaged_file_leaves_the_last_good_keys_and_a_warning() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let key = signer(&env, &gateway).await;
    env.write("state/keys.json", "{");
    gateway
        .wait_for_log("cannot read the keys file again")
        .await;
    assert_eq!(signer(&env, &gateway).await, key);
    assert_eq!(env.run(&["keys", "rotate"]).await.code, Some(1));
}

#[tokio::test]
async fn sessions_approvals_and_the_audit_chain_outlast_a_rotation() {
    let mut deployment = Deployment::start(Store::Sqlite, &approval_policy(MANAGERS)).await;
    deployment.env.upstream.respond_with(|received| {
        with_header(default_response(received), "mcp-session-id", "inner")
    });
    let opened = deployment.default_agent().initialize(LEGACY).fetch().await;
    let approval = pending_approval_id(pay(&deployment.default_agent(), 250_000).await);
    deployment.gateway.stop(Signal::TERM).await;

    let new = rotate(&deployment.env, &["--after", "0s"]).await;
    age_keys(&deployment.env, 601);
    deployment.gateway = deployment.env.start().await;
    until_published(&deployment.gateway, &[&new]).await;
    let ping = deployment
        .default_agent()
        .legacy("ping", json!({}))
        .header("mcp-session-id", opened.header("mcp-session-id").unwrap());
    assert_eq!(ping.fetch().await.reason(), "ok");
    assert_eq!(
        deployment.env.upstream.last().header("mcp-session-id"),
        Some("inner")
    );
    deployment.manager().approve(&approval).await;
    assert_eq!(
        pay(&deployment.default_agent(), 250_000).await.reason(),
        "ok"
    );
    deployment.gateway.stop(Signal::TERM).await;
    let verified = deployment.env.run(&["audit", "verify"]).await;
    assert_eq!(verified.code, Some(0), "{verified:?}");
}

#[tokio::test]
async fn a_rotation_may_wait_for_days_but_not_for_a_negative_time() {
    let (env, _gateway) = serve(ALLOW_ALL).await;
    let refused = env.run(&["keys", "rotate", "--after=-5m"]).await;
    assert_eq!(refused.code, Some(2));
    assert_says(&refused.stderr, &["expected a time such as"]);
    let accepted = env.run(&["keys", "rotate", "--after", "1d"]).await;
    assert_eq!(accepted.code, Some(0), "{accepted:?}");
}

#[tokio::test]
async fn a_dropped_key_leaves_the_key_set_and_a_reload_discards_its_tokens() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("t").await, "ok");
    let leaked = signer(&env, &gateway).await;
    let new = rotate(&env, &["--after", "0s"]).await;
    until_published(&gateway, &[&leaked, &new]).await;

    let printed = stdout_of(&env, &["keys", "drop", "--", &leaked]).await;
    assert_says(
        &printed,
        &[
            &format!("dropped the ES256 key {leaked}"),
            "Reload each gateway",
        ],
    );
    until_published(&gateway, &[&new]).await;
    // The first release must still be able to read the file.
    assert_eq!(keys_file(&env)["version"], 1);

    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("t").await, "ok");
    let (header, _) = verify_jwt(
        &last_token(&env.upstream),
        gateway.get(KEY_SET).await.json(),
    );
    assert_eq!(header.kid, Some(new));
}

#[tokio::test]
async fn nothing_is_dropped_if_one_key_is_current_unknown_or_an_audit_key() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let old = signer(&env, &gateway).await;
    let current = rotate(&env, &["--after", "0s"]).await;
    let audit_key = stdout_of(&env, &["audit", "key"]).await;
    let before = keys_file(&env);
    for (id, message) in [
        (current.as_str(), "is in use; replace it first"),
        ("-unknown", "no key has the id -unknown"),
        (audit_key.trim(), "is an audit key"),
    ] {
        let error = stderr_of_failure(&env, &["keys", "drop", "--", &old, id]).await;
        assert_says(&error, &[message]);
        assert_eq!(keys_file(&env), before);
    }
}

#[tokio::test]
async fn dropping_the_old_keys_spares_the_current_and_the_waiting_ones() {
    let (env, _gateway) = serve(ALLOW_ALL).await;
    let drop_old = ["keys", "drop", "--old"];
    assert_says(&stdout_of(&env, &drop_old).await, &["nothing was dropped"]);
    let rotate_all = [
        "keys",
        "rotate",
        "--signing",
        "--secret",
        "--audit",
        "--after",
        "0s",
    ];
    stdout_of(&env, &rotate_all).await;
    rotate(&env, &[]).await;

    stdout_of(&env, &drop_old).await;
    let mut states = Vec::new();
    for key in env.run(&["keys", "list", "--json"]).await.json_lines() {
        states.push(format!(
            "{} {}",
            string_of(&key["kind"]),
            string_of(&key["state"])
        ));
    }
    let expected = [
        "secret dropped",
        "secret current",
        "audit old",
        "audit current",
        "ES256 current",
        "ES256 waiting",
    ];
    assert_eq!(states, expected);
}
