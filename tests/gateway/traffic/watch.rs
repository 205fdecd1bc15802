//! `watch: true`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

fn allowing(tool: &str) -> String {
    format!("rules:\n  - {{ name: r, effect: allow, tools: ['{tool}'] }}\n")
}

async fn watched() -> World {
    let mut world = World::new(&allowing("first")).await;
    world.config["watch"] = json!(true);
    world
}

fn rename_into_place(world: &World, name: &str, text: &str) {
    world.write("draft", text);
    fs::rename(world.path("draft"), world.path(name)).unwrap();
}

#[tokio::test]
async fn a_file_renamed_into_place_applies_also_after_a_broken_one() {
    let world = watched().await;
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
    rename_into_place(&world, "policy.yaml", &allowing("second"));
    agent.until_reason("second", "ok").await;
    rename_into_place(&world, "policy.yaml", "rules: [");
    gateway.wait_for_log("reload failed").await;
    assert_eq!(agent.tries("second").await, "ok");
    rename_into_place(&world, "policy.yaml", &allowing("third"));
    agent.until_reason("third", "ok").await;
}

#[tokio::test]
async fn each_swap_of_a_kubernetes_volume_applies() {
    let world = watched().await;
    let publish = |version: &str| {
        fs::create_dir(world.path(&format!("..{version}"))).unwrap();
        world.write(&format!("..{version}/policy.yaml"), allowing(version));
        world.write(
            &format!("..{version}/gateway.yaml"),
            world.config.to_string(),
        );
        symlink(format!("..{version}"), world.path("..data_tmp")).unwrap();
        fs::rename(world.path("..data_tmp"), world.path("..data")).unwrap();
    };
    publish("first");
    fs::remove_file(world.path("policy.yaml")).unwrap();
    for name in ["policy.yaml", "gateway.yaml"] {
        symlink(format!("..data/{name}"), world.path(name)).unwrap();
    }
    let gateway = Process::start(world.command(&["run"])).await;
    let agent = world.agent(&gateway, json!({}));
    for (old, new) in [("first", "second"), ("second", "third")] {
        publish(new);
        fs::remove_dir_all(world.path(&format!("..{old}"))).unwrap();
        agent.until_reason(new, "ok").await;
        assert_eq!(agent.tries(old).await, "policy_denied");
    }
}

#[tokio::test]
async fn a_file_written_where_it_stands_applies_once_it_is_closed() {
    for is_removed_first in [false, true] {
        let world = watched().await;
        let gateway = world.start().await;
        let agent = world.agent(&gateway, json!({}));
        if is_removed_first {
            fs::remove_file(world.path("policy.yaml")).unwrap();
            gateway.wait_for_log("reload failed").await;
        }
        // This half is a valid policy, and lacks the deny.
        let mut file = fs::File::create(world.path("policy.yaml")).unwrap();
        file.write_all(allowing("*").as_bytes()).unwrap();
        rename_into_place(&world, "gateway.yaml", &world.config.to_string());
        assert!(
            gateway
                .wait_for_log("still being written")
                .await
                .contains("policy.yaml")
        );
        assert_eq!(
            [agent.tries("first").await, agent.tries("drop").await],
            ["ok", "policy_denied"]
        );

        file.write_all(b"  - { name: d, effect: deny, tools: [drop] }\n")
            .unwrap();
        gateway.until_metric("mcp_pep_last_reload_ok 0").await;
        drop(file);
        agent.until_reason("second", "ok").await;
        assert_eq!(agent.tries("drop").await, "policy_denied");
        gateway.until_metric("mcp_pep_last_reload_ok 1").await;
    }
}

#[tokio::test]
async fn settings_that_need_a_restart_are_named_and_the_rest_applies() {
    let mut world = watched().await;
    let gateway = world.start().await;
    world.write("next.yaml", allowing("second"));
    world.config["servers"]["s"]["policy"] = json!("next.yaml");
    world.config["listen"] = json!("[::1]:0");
    world.config["state_dir"] = json!("moved");
    rename_into_place(&world, "gateway.yaml", &world.config.to_string());
    let line = gateway.wait_for_log("restart").await;
    assert!(
        line.contains("listen") && line.contains("state_dir") && !line.contains("admin"),
        "{line}"
    );
    assert_eq!(world.agent(&gateway, json!({})).tries("second").await, "ok");
}

#[tokio::test]
async fn a_file_saved_as_vim_does_applies() {
    let world = watched().await;
    let gateway = world.start().await;
    fs::rename(world.path("policy.yaml"), world.path("policy.yaml~")).unwrap();
    world.write("policy.yaml", allowing("second"));
    fs::remove_file(world.path("policy.yaml~")).unwrap();
    world
        .agent(&gateway, json!({}))
        .until_reason("second", "ok")
        .await;
}

#[tokio::test]
async fn without_watching_the_gauge_says_whether_the_files_are_in_force() {
    let (mut world, gateway) = serve(ALLOW_ALL).await;
    for (text, gauge) in [
        (allowing("other").as_str(), 0),
        (ALLOW_ALL, 1),
        ("rules: []", 0),
    ] {
        world.write("policy.yaml", text);
        gateway
            .until_metric(&format!("mcp_pep_last_reload_ok {gauge}"))
            .await;
    }
    gateway.reload().await.unwrap();
    gateway.until_metric("mcp_pep_last_reload_ok 1").await;
    world.config["state_dir"] = json!("needs-a-restart");
    world.save();
    gateway.reload().await.unwrap();
    gateway.until_metric("mcp_pep_last_reload_ok 0").await;
}

#[tokio::test]
async fn a_folder_that_is_replaced_applies_and_stays_watched() {
    let mut world = watched().await;
    for (folder, tool) in [("rules", "first"), ("next", "second")] {
        fs::create_dir(world.path(folder)).unwrap();
        world.write(&format!("{folder}/policy.yaml"), allowing(tool));
    }
    world.config["servers"]["s"]["policy"] = json!("rules/policy.yaml");
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
    fs::rename(world.path("rules"), world.path("old")).unwrap();
    fs::rename(world.path("next"), world.path("rules")).unwrap();
    agent.until_reason("second", "ok").await;
    world.write("rules/policy.yaml", allowing("third"));
    agent.until_reason("third", "ok").await;
}
