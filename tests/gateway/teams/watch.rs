//! The teams' folder under `watch: true`.

use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

async fn watched() -> World {
    let mut world = ingress().await;
    world.config["watch"] = json!(true);
    world
}

fn rename_into_place(world: &World, name: &str, text: &str) {
    world.write("draft", text);
    fs::rename(world.path("draft"), world.path("teams").join(name)).unwrap();
}

fn publish_team(world: &World, name: &str, tool: &str) {
    rename_into_place(
        world,
        &format!("{name}.yaml"),
        &world.team_text(name, json!({ "policy": allowing(tool) })),
    );
}

fn link_into_place(world: &World, link: &str, target: &str) {
    symlink(target, world.path("next-link")).unwrap();
    fs::rename(world.path("next-link"), world.path(link)).unwrap();
}

async fn until_gone(agent: &Agent) {
    eventually("the server to go", async || {
        (!is_served(agent).await).then_some(())
    })
    .await;
}

#[tokio::test]
async fn files_are_added_replaced_broken_and_removed() {
    let world = watched().await;
    let gateway = world.start().await;
    let (a, b) = (
        world.team_agent(&gateway, "a"),
        world.team_agent(&gateway, "b"),
    );
    for tool in ["first", "second"] {
        publish_team(&world, "a", tool);
        a.until_reason(tool, "ok").await;
    }
    rename_into_place(&world, "a.yaml", "{");
    gateway.wait_for_log("keeps its last good files").await;
    publish_team(&world, "b", "first");
    b.until_reason("first", "ok").await;
    assert_eq!(a.tries("second").await, "ok");
    fs::remove_file(world.path("teams/a.yaml")).unwrap();
    until_gone(&a).await;
    assert_eq!(b.tries("first").await, "ok");
}

#[tokio::test]
async fn a_file_that_is_still_open_waits_for_sighup_and_holds_up_nobody() {
    let world = watched().await;
    let team = world.team_text("a", json!({ "policy": "a.policy.yaml" }));
    world.write("teams/a.yaml", &team);
    world.write("teams/a.policy.yaml", allowing("first").to_string());
    let gateway = world.start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| world.team_agent(&gateway, name));
    let _still_open = [
        ("teams/a.policy.yaml", allowing("second").to_string()),
        ("teams/c.yaml", world.team_text("c", json!({}))),
    ]
    .map(|(name, text)| {
        let mut file = std::fs::File::create(world.path(name)).unwrap();
        std::io::Write::write_all(&mut file, text.as_bytes()).unwrap();
        file
    });
    publish_team(&world, "b", "first");
    b.until_reason("first", "ok").await;
    assert_eq!(
        [a.tries("first").await, a.tries("second").await],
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
    rename_into_place(&world, "a.yaml", "{");
    gateway.until_metric("mcp_pep_broken_team_files 1").await;
    rename_into_place(&world, "a.yaml", &team);
    gateway.until_metric("mcp_pep_broken_team_files 0").await;
}

#[tokio::test]
async fn a_file_that_never_rests_holds_up_nobody() {
    let world = watched().await;
    world.write_team("a", json!({}));
    let gateway = world.start().await;
    let mut file = fs::File::options()
        .append(true)
        .open(world.path("teams/a.yaml"))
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
    publish_team(&world, "b", "first");
    world
        .team_agent(&gateway, "b")
        .until_reason("first", "ok")
        .await;
    gateway.reload().await.unwrap();
    assert_eq!(world.team_agent(&gateway, "a").tries("first").await, "ok");
}

#[tokio::test]
async fn a_kubernetes_volume_adds_changes_breaks_and_removes_teams() {
    let world = watched().await;
    let publish = |version: &str, teams: &[(&str, String)]| {
        fs::create_dir(world.path(&format!("teams/..{version}"))).unwrap();
        for (name, policy) in teams {
            let team = world.team_text(name, json!({ "policy": format!("{name}.policy.yaml") }));
            world.write(&format!("teams/..{version}/{name}.yaml"), team);
            world.write(&format!("teams/..{version}/{name}.policy.yaml"), policy);
        }
        link_into_place(&world, "teams/..data", &format!("..{version}"));
        for name in ["a.yaml", "a.policy.yaml", "b.yaml", "b.policy.yaml"] {
            let (link, target) = (world.path("teams").join(name), format!("..data/{name}"));
            match (
                world.path("teams").join(&target).exists(),
                link.is_symlink(),
            ) {
                (true, false) => symlink(target, link).unwrap(),
                (false, true) => fs::remove_file(link).unwrap(),
                _ => {}
            }
        }
    };
    let policy = |tool| allowing(tool).to_string();
    publish("2027_1", &[]);
    let gateway = world.start().await;
    let (a, b) = (
        world.team_agent(&gateway, "a"),
        world.team_agent(&gateway, "b"),
    );
    publish("2027_2", &[("a", policy("first"))]);
    a.until_reason("first", "ok").await;
    publish("2027_3", &[("a", "{".into()), ("b", policy("first"))]);
    fs::remove_dir_all(world.path("teams/..2027_2")).unwrap();
    b.until_reason("first", "ok").await;
    assert_eq!(a.tries("first").await, "ok");
    publish("2027_4", &[("a", policy("second"))]);
    a.until_reason("second", "ok").await;
    until_gone(&b).await;
}

#[tokio::test]
async fn the_whole_folder_may_be_a_link_that_is_swapped() {
    let mut world = watched().await;
    world.config["servers_dir"] = json!("current");
    link_into_place(&world, "current", "teams");
    let gateway = world.start().await;
    for version in ["first", "second"] {
        fs::create_dir(world.path(version)).unwrap();
        world.write(
            &format!("{version}/a.yaml"),
            world.team_text("a", json!({ "policy": allowing(version) })),
        );
        link_into_place(&world, "current", version);
        world
            .team_agent(&gateway, "a")
            .until_reason(version, "ok")
            .await;
    }
}
