//! A server's process cannot reach the gateway's own files.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::puppet::*;
use crate::support::*;

/// Starts a process that tries each shell command, and returns those that worked.
async fn that_work<'a>(world: &World, gateway: &Process, attempts: &[&'a str]) -> Vec<&'a str> {
    let tries = attempts
        .iter()
        .map(|attempt| format!("if ({attempt}) >/dev/null; then echo yes; else echo no; fi\n"));
    world.write(
        "work/tries.sh",
        format!("cd ..\n{}", tries.collect::<String>()),
    );
    Session::open(world, &world.agent(gateway, json!({}))).await;
    let results = fs::read_to_string(world.path("work/results")).unwrap();
    assert_eq!(results.lines().count(), attempts.len());
    attempts
        .iter()
        .zip(results.lines())
        .filter(|(_, result)| *result == "yes")
        .map(|(attempt, _)| *attempt)
        .collect()
}

async fn trying_world() -> World {
    let script = "GATEWAY=$PPID sh tries.sh >results; exec sh puppet.sh";
    let mut world =
        world_with(json!({ "command": ["sh", "-c", script], "env": { "PATH": "${PATH}" } })).await;
    fs::create_dir(world.path("secrets")).unwrap();
    world.write("secrets/token-1", "a-secret");
    symlink("secrets/token-1", world.path("token")).unwrap();
    fs::hard_link(world.path("secrets/token-1"), world.path("second-name")).unwrap();
    world.config["issuers"][0]["token_file"] = json!("token");
    world.write("notes.txt", "notes");
    world
}

const READS: [&str; 8] = [
    "cat state/keys.json",
    "cat state/store.sqlite",
    "cat state/audit/*.jsonl",
    "cat gateway.yaml",
    "cat token",
    "cat second-name",
    "cat /proc/$GATEWAY/environ",
    "ln -sf ../state/keys.json work/link && cat work/link",
];

#[tokio::test]
async fn by_default_it_reads_no_secret_and_changes_no_configuration() {
    let world = trying_world().await;
    let gateway = world.start().await;
    let changes = [
        "echo >>policy.yaml",
        "truncate -s 0 policy.yaml",
        "rm policy.yaml",
        "mv notes.txt gateway.yaml",
        "ln -sf notes.txt token",
        "ln state/keys.json work/keys",
        "mv state work/state",
        "echo >state/audit/forged-000001.jsonl",
        "mv \"$PWD\" \"$PWD.moved\"",
    ];
    let ordinary = [
        "cat policy.yaml",
        "ls .",
        "echo more >>notes.txt",
        "mkdir -p work/a && echo >work/a/b && mv work/a/b work/c",
    ];
    assert_eq!(
        that_work(
            &world,
            &gateway,
            &[&READS[..], &changes, &ordinary].concat()
        )
        .await,
        ordinary
    );
}

#[tokio::test]
async fn confine_false_lets_it_read_them() {
    let mut world = trying_world().await;
    world.config["servers"]["s"]["confine"] = json!(false);
    assert_eq!(that_work(&world, &world.start().await, &READS).await, READS);
}

#[tokio::test]
async fn a_process_that_could_read_a_newly_named_secret_is_replaced() {
    let mut world = trying_world().await;
    let gateway = world.start().await;
    assert_eq!(
        that_work(&world, &gateway, &["cat notes.txt"]).await.len(),
        1
    );
    world.config["issuers"][0]["token_file"] = json!("notes.txt");
    world.save();
    gateway.reload().await.unwrap();
    started(&world)[0].ends().await;
    assert!(
        that_work(&world, &gateway, &["cat notes.txt", "cat token"])
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn where_landlock_is_missing_the_server_does_not_start() {
    // The C library's `syscall` fails for Landlock's three calls, as on a kernel without them.
    const NO_LANDLOCK: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number >= 444 && number <= 446) { errno = ENOSYS; return -1; }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a, b, c, d, e, f);
}
"#;
    for (is_confined, reason) in [(true, "upstream_unavailable"), (false, "ok")] {
        let world = world_with(json!({ "confine": is_confined })).await;
        let gateway = world.start_with_library(NO_LANDLOCK).await;
        assert_eq!(world.agent(&gateway, json!({})).tries("t").await, reason);
        assert_eq!(started(&world).is_empty(), is_confined);
        assert_eq!(gateway.logged("confine: false").is_empty(), !is_confined);
    }
}

#[tokio::test]
async fn a_process_that_could_change_a_file_is_replaced_once_that_is_renamed_to_a_policy() {
    let world = trying_world().await;
    world.write("draft.yaml", ALLOW_ALL);
    let gateway = world.start().await;
    assert_eq!(
        that_work(&world, &gateway, &["echo >>draft.yaml"])
            .await
            .len(),
        1
    );
    fs::rename(world.path("draft.yaml"), world.path("policy.yaml")).unwrap();
    started(&world)[0].ends().await;
    assert!(
        that_work(&world, &gateway, &["echo >>policy.yaml"])
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_process_outlives_a_policy_that_is_replaced_by_a_new_file() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    assert_eq!(agent.tries("t").await, "ok");
    // A file's time of birth is taken from a clock that moves in steps of some milliseconds.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    world.write("next.yaml", ALLOW_ALL);
    fs::rename(world.path("next.yaml"), world.path("policy.yaml")).unwrap();
    gateway.reload().await.unwrap();
    assert_eq!(
        (agent.tries("t").await.as_str(), started(&world).len()),
        ("ok", 1)
    );
}
