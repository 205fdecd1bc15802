//! `watch: true`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

fn allowing(tool: &str) -> String {
    format!("rules:\n  - {{ name: r, effect: allow, tools: ['{tool}'] }}\n")
}

async fn watched() -> TestEnv {
    let mut env = TestEnv::new(&allowing("first")).await;
    env.config["watch"] = json!(true);
    env
}

#[tokio::test]
async fn a_file_renamed_into_place_applies_also_after_a_broken_one() {
    let env = watched().await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    env.rename_into_place("policy.yaml", &allowing("second"));
    agent.until_reason("second", "ok").await;
    env.rename_into_place("policy.yaml", "rules: [");
    gateway.wait_for_log("reload failed").await;
    assert_eq!(agent.call_reason("second").await, "ok");
    env.rename_into_place("policy.yaml", &allowing("third"));
    agent.until_reason("third", "ok").await;
}

#[tokio::test]
async fn each_swap_of_a_kubernetes_volume_applies() {
    let env = watched().await;
    let publish = |version: &str| {
        fs::create_dir(env.path(&format!("..{version}"))).unwrap();
        env.write(&format!("..{version}/policy.yaml"), allowing(version));
        env.write(&format!("..{version}/gateway.yaml"), env.config.to_string());
        symlink(format!("..{version}"), env.path("..data_tmp")).unwrap();
        fs::rename(env.path("..data_tmp"), env.path("..data")).unwrap();
    };
    publish("first");
    fs::remove_file(env.path("policy.yaml")).unwrap();
    for name in ["policy.yaml", "gateway.yaml"] {
        symlink(format!("..data/{name}"), env.path(name)).unwrap();
    }
    let gateway = GatewayProcess::start(env.command(&["run"])).await;
    let agent = env.agent(&gateway, json!({}));
    for (old, new) in [("first", "second"), ("second", "third")] {
        publish(new);
        fs::remove_dir_all(env.path(&format!("..{old}"))).unwrap();
        agent.until_reason(new, "ok").await;
        assert_eq!(agent.call_reason(old).await, "policy_denied");
    }
}

#[tokio::test]
async fn a_file_written_where_it_stands_applies_once_it_is_closed() {
    for is_removed_first in [false, true] {
        let env = watched().await;
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        if is_removed_first {
            fs::remove_file(env.path("policy.yaml")).unwrap();
            gateway.wait_for_log("reload failed").await;
        }
        // This half is a valid policy, and lacks the deny.
        let mut file = fs::File::create(env.path("policy.yaml")).unwrap();
        file.write_all(allowing("*").as_bytes()).unwrap();
        env.rename_into_place("gateway.yaml", &env.config.to_string());
        assert!(
            gateway
                .wait_for_log("still being written")
                .await
                .contains("policy.yaml")
        );
        assert_eq!(
            [
                agent.call_reason("first").await,
                agent.call_reason("drop").await
            ],
            ["ok", "policy_denied"]
        );

        file.write_all(b"  - { name: d, effect: deny, tools: [drop] }\n")
            .unwrap();
        gateway.until_metric("mcp_pep_last_reload_ok 0").await;
        drop(file);
        agent.until_reason("second", "ok").await;
        assert_eq!(agent.call_reason("drop").await, "policy_denied");
        gateway.until_metric("mcp_pep_last_reload_ok 1").await;
    }
}

#[tokio::test]
async fn settings_that_need_a_restart_are_named_and_the_rest_applies() {
    let mut env = watched().await;
    let gateway = env.start().await;
    env.write("next.yaml", allowing("second"));
    env.config["servers"]["s"]["policy"] = json!("next.yaml");
    env.config["listen"] = json!("[::1]:0");
    env.config["state_dir"] = json!("moved");
    env.rename_into_place("gateway.yaml", &env.config.to_string());
    let line = gateway.wait_for_log("restart").await;
    assert!(
        line.contains("listen") && line.contains("state_dir") && !line.contains("admin"),
        "{line}"
    );
    assert_eq!(
        env.agent(&gateway, json!({})).call_reason("second").await,
        "ok"
    );
}

#[tokio::test]
async fn a_file_saved_as_vim_does_applies() {
    let env = watched().await;
    let gateway = env.start().await;
    fs::rename(env.path("policy.yaml"), env.path("policy.yaml~")).unwrap();
    env.write("policy.yaml", allowing("second"));
    fs::remove_file(env.path("policy.yaml~")).unwrap();
    env.agent(&gateway, json!({}))
        .until_reason("second", "ok")
        .await;
}

#[tokio::test]
async fn without_watching_the_gauge_says_whether_the_files_are_in_force() {
    let (mut env, gateway) = serve(ALLOW_ALL).await;
    for (text, gauge) in [
        (allowing("other").as_str(), 0),
        (ALLOW_ALL, 1),
        ("rules: []", 0),
    ] {
        env.write("policy.yaml", text);
        gateway
            .until_metric(&format!("mcp_pep_last_reload_ok {gauge}"))
            .await;
    }
    gateway.reload().await.unwrap();
    gateway.until_metric("mcp_pep_last_reload_ok 1").await;
    env.config["state_dir"] = json!("needs-a-restart");
    env.save();
    gateway.reload().await.unwrap();
    gateway.until_metric("mcp_pep_last_reload_ok 0").await;
}

#[tokio::test]
async fn a_folder_that_is_replaced_applies_and_stays_watched() {
    let mut env = watched().await;
    for (folder, tool) in [("rules", "first"), ("next", "second")] {
        fs::create_dir(env.path(folder)).unwrap();
        env.write(&format!("{folder}/policy.yaml"), allowing(tool));
    }
    env.config["servers"]["s"]["policy"] = json!("rules/policy.yaml");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    fs::rename(env.path("rules"), env.path("old")).unwrap();
    fs::rename(env.path("next"), env.path("rules")).unwrap();
    agent.until_reason("second", "ok").await;
    env.write("rules/policy.yaml", allowing("third"));
    agent.until_reason("third", "ok").await;
}
