//! What a team's file may reach.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

const OUTSIDE_TEAM_FILES: &str = "may read only `a.*` and `a/`";

/// Every setting of a server that names a file.
fn naming(file: &str) -> Vec<Value> {
    let url = "https://127.0.0.1:1/a";
    let grant = |more| json!({ "credential": { "client_credentials": merged(json!({ "token_url": url, "client_id": "c" }), &more) } });
    let tls = [
        json!({ "ca_file": file }),
        json!({ "cert_file": file, "key_file": "a.key" }),
        json!({ "cert_file": "a.crt", "key_file": file }),
    ];
    let mut settings = vec![
        json!({ "policy": file }),
        json!({ "shadow_policy": [file] }),
        json!({ "pins": file }),
        json!({ "credential": { "header": { "file": file } } }),
        grant(json!({ "private_key_file": file })),
    ];
    for tls in tls {
        settings.extend([
            json!({ "url": url, "tls": tls }),
            grant(json!({ "client_secret": "s", "tls": tls })),
        ]);
    }
    settings
}

#[tokio::test]
async fn no_setting_reads_a_file_outside_the_teams_own() {
    let env = teams_env().await;
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    env.write("teams/a.crt", made.cert.pem());
    env.write("teams/a.key", made.signing_key.serialize_pem());
    fs::create_dir(env.path("teams/a")).unwrap();
    for name in ["secret", "teams/b.secret", "teams/ab.secret"] {
        env.write(name, "synthetic-secret");
    }
    for (link, target) in [
        ("a.out", "../secret"),
        ("a.across", "b.secret"),
        ("a/up", "../.."),
        ("a.dangling", "../absent"),
    ] {
        symlink(target, env.path("teams").join(link)).unwrap();
    }
    let absolute = env.path("secret").display().to_string();
    let paths = [
        "../secret",
        &absolute,
        "b.secret",
        "ab.secret",
        "a/../b.secret",
        "a.out",
        "a.across",
        "a/up/secret",
        "a/up/absent",
        "a.dangling",
    ];
    let every_setting = ["../secret", "a.out"].into_iter().flat_map(naming);
    for settings in every_setting.chain(paths.map(|path| json!({ "pins": path }))) {
        env.write_team("a", settings);
        env.assert_check_fails(OUTSIDE_TEAM_FILES).await;
    }
}

#[tokio::test]
async fn the_teams_file_cannot_itself_be_a_link_to_a_secret() {
    let env = teams_env().await;
    env.write("secret", "synthetic-secret");
    symlink("../secret", env.path("teams/a.yaml")).unwrap();
    let gateway = env.start().await;
    assert!(
        gateway
            .wait_for_log("is not served")
            .await
            .contains(OUTSIDE_TEAM_FILES)
    );
    assert!(!gateway.log().contains("synthetic-secret"));
}

#[tokio::test]
async fn a_credential_that_becomes_a_link_after_the_load_is_not_followed() {
    let env = teams_env().await;
    env.write("secret", "the-gateways");
    env.write("teams/a.token", "the-teams");
    env.write_team(
        "a",
        json!({ "credential": { "header": { "file": "a.token" } } }),
    );
    let gateway = env.start().await;
    let agent = env.team_agent(&gateway, "a");
    assert_eq!(agent.call_reason("first").await, "ok");
    fs::remove_file(env.path("teams/a.token")).unwrap();
    symlink("../secret", env.path("teams/a.token")).unwrap();
    agent.until_reason("first", "gateway_unavailable").await;
    gateway
        .wait_for_log("not one of the team's own files")
        .await;
    assert!(
        env.upstream
            .received_requests()
            .iter()
            .all(|received| received.header("authorization") == Some("Bearer the-teams"))
    );
}

#[tokio::test]
async fn each_power_needs_its_own_permit_for_that_team() {
    let mut env = teams_env().await;
    let exchange =
        json!({ "token_url": "http://127.0.0.1:1/token", "client_id": "c", "client_secret": "s" });
    let all = ["command", "environment", "files", "audiences"];
    for (permit, settings) in [
        ("command", json!({ "url": null, "command": ["true"] })),
        (
            "command",
            json!({ "url": null, "<<": { "command": ["true"] } }),
        ),
        ("environment", json!({ "headers": { "x-key": "${PATH}" } })),
        (
            "environment",
            json!({ "headers": { "x-key": "$${kept} ${UNSET:-fallback}" } }),
        ),
        ("files", json!({ "policy": "../policy.yaml" })),
        ("audiences", json!({ "audiences": ["api://other"] })),
        ("audiences", json!({ "clients": ["other"] })),
        ("audiences", json!({ "path": "/other/mcp" })),
        (
            "audiences",
            json!({ "credential": { "mint": { "audience": "api://other" } } }),
        ),
        (
            "audiences",
            json!({ "credential": { "exchange": exchange } }),
        ),
    ] {
        env.write_team("a", settings);
        let others: Vec<_> = all.into_iter().filter(|other| *other != permit).collect();
        env.config["servers_dir"]["permit"] = json!({ "a": others, "b": all });
        env.assert_check_fails(&format!("servers_dir.permit: {{ a: [{permit}] }}"))
            .await;
        env.config["servers_dir"]["permit"] = json!({ "a": [permit] });
        env.assert_check_passes().await;
    }
}

#[tokio::test]
async fn a_permit_that_is_taken_back_does_not_live_on_in_last_good_files() {
    let mut env = teams_env().await;
    fs::create_dir(env.path("work")).unwrap();
    env.write("work/scripted_server.sh", SCRIPTED_SERVER);
    symlink("../policy.yaml", env.path("teams/d.policy.yaml")).unwrap();
    env.write_team(
        "a",
        json!({ "url": null, "command": ["sh", "scripted_server.sh"], "cwd": "../work" }),
    );
    env.write_team("b", json!({ "headers": { "x-key": "${PATH}" } }));
    env.write_team("c", json!({ "policy": "../policy.yaml" }));
    env.write_team("d", json!({ "policy": "d.policy.yaml" }));
    env.config["servers_dir"]["permit"] =
        json!({ "a": "command", "b": "environment", "c": "files", "d": "files" });
    let gateway = env.start().await;
    let agents = ["a", "b", "c", "d"].map(|name| env.team_agent(&gateway, name));
    for agent in &agents {
        assert_eq!(agent.call_reason("first").await, "ok");
    }
    fs::remove_file(env.path("teams/d.policy.yaml")).unwrap();
    env.config["servers_dir"] = json!("teams");
    env.save();
    gateway.reload().await.unwrap();
    for agent in &agents {
        assert!(!is_served(agent).await, "{}", agent.url);
    }
}

#[tokio::test]
async fn the_gateways_own_files_cannot_be_in_the_teams_folder() {
    for changes in [
        json!({ "servers_dir": "." }),
        json!({ "state_dir": "teams/state" }),
        json!({ "keys_file": "teams/keys.json" }),
    ] {
        let mut env = teams_env().await;
        env.config = merged(env.config, &changes);
        env.assert_check_fails("give the teams a folder of their own")
            .await;
    }
}

#[tokio::test]
async fn a_team_needs_a_permit_to_observe() {
    let mut env = teams_env().await;
    env.write_team("a", json!({ "mode": "enforce" }));
    env.assert_check_passes().await;
    env.write_team("a", json!({ "mode": "observe" }));
    env.assert_check_fails("a: [observe]").await;
    env.config["servers_dir"]["permit"] = json!({ "a": ["observe"] });
    env.assert_check_passes().await;
}
