//! The teams' folder under `watch: true`.

use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

async fn watched() -> TestEnv {
    let mut env = teams_env().await;
    env.config["watch"] = json!(true);
    env
}

fn rename_into_place(env: &TestEnv, name: &str, text: &str) {
    env.rename_into_place(&format!("teams/{name}"), text);
}

fn publish_team(env: &TestEnv, name: &str, tool: &str) {
    rename_into_place(
        env,
        &format!("{name}.yaml"),
        &env.team_text(name, json!({ "policy": allowing(tool) })),
    );
}

fn link_into_place(env: &TestEnv, link: &str, target: &str) {
    symlink(target, env.path("next-link")).unwrap();
    fs::rename(env.path("next-link"), env.path(link)).unwrap();
}

async fn until_gone(agent: &Agent) {
    eventually("the server to go", async || {
        (!is_served(agent).await).then_some(())
    })
    .await;
}

#[tokio::test]
async fn files_are_added_replaced_broken_and_removed() {
    let env = watched().await;
    let gateway = env.start().await;
    let a = env.team_agent(&gateway, "a");
    let b = env.team_agent(&gateway, "b");
    for tool in ["first", "second"] {
        publish_team(&env, "a", tool);
        a.until_reason(tool, "ok").await;
    }
    rename_into_place(&env, "a.yaml", "{");
    gateway.wait_for_log("keeps its last good files").await;
    publish_team(&env, "b", "first");
    b.until_reason("first", "ok").await;
    assert_eq!(a.call_reason("second").await, "ok");
    fs::remove_file(env.path("teams/a.yaml")).unwrap();
    until_gone(&a).await;
    assert_eq!(b.call_reason("first").await, "ok");
}

#[tokio::test]
async fn a_file_that_is_still_open_waits_for_sighup_and_holds_up_nobody() {
    let env = watched().await;
    let team = env.team_text("a", json!({ "policy": "a.policy.yaml" }));
    env.write("teams/a.yaml", &team);
    env.write("teams/a.policy.yaml", allowing("first").to_string());
    let gateway = env.start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| env.team_agent(&gateway, name));
    let _still_open = [
        ("teams/a.policy.yaml", allowing("second").to_string()),
        ("teams/c.yaml", env.team_text("c", json!({}))),
    ]
    .map(|(name, text)| {
        let mut file = std::fs::File::create(env.path(name)).unwrap();
        std::io::Write::write_all(&mut file, text.as_bytes()).unwrap();
        file
    });
    publish_team(&env, "b", "first");
    b.until_reason("first", "ok").await;
    assert_eq!(
        [a.call_reason("first").await, a.call_reason("second").await],
        ["ok", "policy_denied"]
    );
    assert!(!is_served(&c).await);
    gateway
        .wait_for_log("a.policy.yaml is still being written")
        .await;

    gateway.signal(rustix::process::Signal::HUP);
    a.until_reason("second", "ok").await;
    c.until_reason("first", "ok").await;

    // What SIGHUP has loaded still counts as whole after a load that never got to it.
    rename_into_place(&env, "a.yaml", "{");
    gateway.until_metric("mcp_pep_broken_team_files 1").await;
    rename_into_place(&env, "a.yaml", &team);
    gateway.until_metric("mcp_pep_broken_team_files 0").await;
}

#[tokio::test]
async fn a_file_that_never_rests_holds_up_nobody() {
    let env = watched().await;
    env.write_team("a", json!({}));
    let gateway = env.start().await;
    let mut file = fs::File::options()
        .append(true)
        .open(env.path("teams/a.yaml"))
        .unwrap();
    let (_writing, stopped) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        while stopped
            .recv_timeout(std::time::Duration::from_micros(200))
            .is_err_and(|why| why == std::sync::mpsc::RecvTimeoutError::Timeout)
        {
            file.write_all(b"\n").unwrap();
        }
    });
    publish_team(&env, "b", "first");
    env.team_agent(&gateway, "b")
        .until_reason("first", "ok")
        .await;
    gateway.reload().await.unwrap();
    assert_eq!(
        env.team_agent(&gateway, "a").call_reason("first").await,
        "ok"
    );
}

#[tokio::test]
async fn a_kubernetes_volume_adds_changes_breaks_and_removes_teams() {
    let env = watched().await;
    let publish = |version: &str, teams: &[(&str, String)]| {
        fs::create_dir(env.path(&format!("teams/..{version}"))).unwrap();
        for (name, policy) in teams {
            let team = env.team_text(name, json!({ "policy": format!("{name}.policy.yaml") }));
            env.write(&format!("teams/..{version}/{name}.yaml"), team);
            env.write(&format!("teams/..{version}/{name}.policy.yaml"), policy);
        }
        link_into_place(&env, "teams/..data", &format!("..{version}"));
        for name in ["a.yaml", "a.policy.yaml", "b.yaml", "b.policy.yaml"] {
            let link = env.path("teams").join(name);
            let target = format!("..data/{name}");
            match (env.path("teams").join(&target).exists(), link.is_symlink()) {
                (true, false) => symlink(target, link).unwrap(),
                (false, true) => fs::remove_file(link).unwrap(),
                _ => {}
            }
        }
    };
    let policy = |tool| allowing(tool).to_string();
    publish("2027_1", &[]);
    let gateway = env.start().await;
    let a = env.team_agent(&gateway, "a");
    let b = env.team_agent(&gateway, "b");
    publish("2027_2", &[("a", policy("first"))]);
    a.until_reason("first", "ok").await;
    publish("2027_3", &[("a", "{".into()), ("b", policy("first"))]);
    fs::remove_dir_all(env.path("teams/..2027_2")).unwrap();
    b.until_reason("first", "ok").await;
    assert_eq!(a.call_reason("first").await, "ok");
    publish("2027_4", &[("a", policy("second"))]);
    a.until_reason("second", "ok").await;
    until_gone(&b).await;
}

#[tokio::test]
async fn the_whole_folder_may_be_a_link_that_is_swapped() {
    let mut env = watched().await;
    env.config["servers_dir"] = json!("current");
    link_into_place(&env, "current", "teams");
    let gateway = env.start().await;
    for version in ["first", "second"] {
        fs::create_dir(env.path(version)).unwrap();
        env.write(
            &format!("{version}/a.yaml"),
            env.team_text("a", json!({ "policy": allowing(version) })),
        );
        link_into_place(&env, "current", version);
        env.team_agent(&gateway, "a")
            .until_reason(version, "ok")
            .await;
    }
}
