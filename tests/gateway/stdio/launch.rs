//! What a process is started with.

use serde_json::json;

use super::puppet::*;
use crate::support::*;

#[tokio::test]
async fn there_is_no_shell_and_only_the_given_environment() {
    let script = r#"printf '%s\n' "$@" >arguments; env >environment; exec sh ../work/puppet.sh"#;
    let words = ["two words", "$HOME", "*", "; touch ran", "`touch ran`"];
    let command = [&["sh", "-c", script, "sh"][..], &words].concat();
    let env = json!({ "PLAIN": "a b", "PASSED": "${GATEWAYS_OWN}" });
    let world = world_with(json!({ "command": command, "env": env, "cwd": "inner" })).await;
    std::fs::create_dir(world.path("inner")).unwrap();
    world.save();
    let mut run = world.command(&["run"]);
    run.envs([
        ("GATEWAYS_OWN", "named"),
        ("GATEWAYS_SECRET", "synthetic"),
        ("HOME", "/home/synthetic"),
    ]);
    let gateway = Process::start(run).await;
    assert_eq!(world.agent(&gateway, json!({})).tries("any").await, "ok");

    let read = |name| std::fs::read_to_string(world.path("inner").join(name)).unwrap();
    assert_eq!(read("arguments").lines().collect::<Vec<_>>(), words);
    let environment = read("environment");
    let is_shells_own = |line: &&str| {
        ["PWD=", "SHLVL=", "_="]
            .iter()
            .any(|name| line.starts_with(name))
    };
    let mut variables: Vec<_> = environment
        .lines()
        .filter(|line| !is_shells_own(line))
        .collect();
    variables.sort_unstable();
    assert_eq!(variables, ["PASSED=named", "PLAIN=a b"]);
}

#[tokio::test]
async fn a_process_never_sees_the_callers_token() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    let heard = Puppet::of(&world, &agent).await.heard();
    assert!(
        heard.contains("tools/call") && !heard.contains(&agent.token),
        "{heard}"
    );
}

#[tokio::test]
async fn standard_error_is_shown_only_when_asked_for() {
    for is_shown in [false, true] {
        let command = ["sh", "-c", "echo a private remark >&2"];
        let (world, gateway) =
            serve_puppet(json!({ "command": command, "stderr": is_shown })).await;
        assert_eq!(
            world.agent(&gateway, json!({})).tries("any").await,
            "upstream_unavailable"
        );
        gateway.wait_for_log("a server's process ended").await;
        assert_eq!(gateway.log().contains("a private remark"), is_shown);
    }
}

#[tokio::test]
async fn a_missing_program_is_an_outage_that_the_log_explains() {
    let (world, gateway) = serve_puppet(json!({ "command": ["no-such-program"] })).await;
    let agent = world.agent(&gateway, json!({}));
    let refusal = agent.call("any", json!({})).await.refusal();
    assert_eq!(
        (&refusal["reason"], &refusal["sent"]),
        (&json!("upstream_unavailable"), &json!(false))
    );
    assert_eq!(agent.initialize(LEGACY).answer().await.status, 502);
    gateway
        .wait_for_log("cannot start `no-such-program`: it is not on the PATH")
        .await;
}

#[tokio::test]
async fn settings_that_cannot_work_are_load_errors() {
    for (settings, told) in [
        (json!({ "command": "sh puppet.sh" }), "there is no shell"),
        (json!({ "command": [] }), "this list is empty"),
        (
            json!({ "url": "http://127.0.0.1:1/mcp" }),
            "`url` has no meaning here",
        ),
        (
            json!({ "credential": "none" }),
            "`credential` has no meaning here",
        ),
        (
            json!({ "command": null, "url": "http://127.0.0.1:1/mcp", "env": {} }),
            "`env` has no meaning here",
        ),
        (json!({ "processes": { "max": 0 } }), "above zero"),
        (json!({ "withhold": ["root"] }), "did you mean `roots`"),
    ] {
        let world = world_with(settings).await;
        world.save();
        let ran = world.run(&["check"]).await;
        assert!(
            ran.code == Some(1) && ran.stderr.contains(told),
            "{told}: {ran:?}"
        );
    }
}
