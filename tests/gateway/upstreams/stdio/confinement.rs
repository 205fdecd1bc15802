//! A server's process cannot reach the gateway's own files.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

/// Starts a process that tries each shell command, and returns those that worked.
async fn commands_that_succeed<'a>(
    env: &TestEnv,
    gateway: &GatewayProcess,
    attempts: &[&'a str],
) -> Vec<&'a str> {
    let tries = attempts
        .iter()
        .map(|attempt| format!("if ({attempt}) >/dev/null; then echo yes; else echo no; fi\n"));
    env.write(
        "work/tries.sh",
        format!("cd ..\n{}", tries.collect::<String>()),
    );
    Session::open(env, &env.agent(gateway, json!({}))).await;
    let results = env.read("work/results");
    assert_eq!(results.lines().count(), attempts.len());
    attempts
        .iter()
        .zip(results.lines())
        .filter(|(_, result)| *result == "yes")
        .map(|(attempt, _)| *attempt)
        .collect()
}

async fn confinement_env() -> TestEnv {
    let script = "GATEWAY=$PPID sh tries.sh >results; exec sh scripted_server.sh";
    let mut env =
        scripted_env(json!({ "command": ["sh", "-c", script], "env": { "PATH": "${PATH}" } }))
            .await;
    fs::create_dir(env.path("secrets")).unwrap();
    env.write("secrets/token-1", "a-secret");
    symlink("secrets/token-1", env.path("token")).unwrap();
    fs::hard_link(env.path("secrets/token-1"), env.path("second-name")).unwrap();
    env.config["issuers"][0]["token_file"] = json!("token");
    env.write("notes.txt", "notes");
    env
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
    let env = confinement_env().await;
    let gateway = env.start().await;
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
        commands_that_succeed(&env, &gateway, &[&READS[..], &changes, &ordinary].concat()).await,
        ordinary
    );
}

#[tokio::test]
async fn confine_false_lets_it_read_them() {
    let mut env = confinement_env().await;
    env.config["servers"]["s"]["confine"] = json!(false);
    assert_eq!(
        commands_that_succeed(&env, &env.start().await, &READS).await,
        READS
    );
}

#[tokio::test]
async fn a_process_that_could_read_a_newly_named_secret_is_replaced() {
    let mut env = confinement_env().await;
    let gateway = env.start().await;
    assert_eq!(
        commands_that_succeed(&env, &gateway, &["cat notes.txt"])
            .await
            .len(),
        1
    );
    env.config["issuers"][0]["token_file"] = json!("notes.txt");
    env.save();
    gateway.reload().await.unwrap();
    started_servers(&env)[0].wait_for_exit().await;
    assert!(
        commands_that_succeed(&env, &gateway, &["cat notes.txt", "cat token"])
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
        let env = scripted_env(json!({ "confine": is_confined })).await;
        let gateway = env.start_with_library(NO_LANDLOCK).await;
        assert_eq!(
            env.agent(&gateway, json!({})).call_reason("t").await,
            reason
        );
        assert_eq!(started_servers(&env).is_empty(), is_confined);
        assert_eq!(gateway.logged("confine: false").is_empty(), !is_confined);
    }
}

#[tokio::test]
async fn a_process_that_could_change_a_file_is_replaced_once_that_is_renamed_to_a_policy() {
    let env = confinement_env().await;
    env.write("draft.yaml", ALLOW_ALL);
    let gateway = env.start().await;
    assert_eq!(
        commands_that_succeed(&env, &gateway, &["echo >>draft.yaml"])
            .await
            .len(),
        1
    );
    fs::rename(env.path("draft.yaml"), env.path("policy.yaml")).unwrap();
    started_servers(&env)[0].wait_for_exit().await;
    assert!(
        commands_that_succeed(&env, &gateway, &["echo >>policy.yaml"])
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_process_outlives_a_policy_that_is_replaced_by_a_new_file() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("t").await, "ok");
    // A file's time of birth is taken from a clock that moves in steps of some milliseconds.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    env.write("next.yaml", ALLOW_ALL);
    fs::rename(env.path("next.yaml"), env.path("policy.yaml")).unwrap();
    gateway.reload().await.unwrap();
    assert_eq!(
        (
            agent.call_reason("t").await.as_str(),
            started_servers(&env).len()
        ),
        ("ok", 1)
    );
}
