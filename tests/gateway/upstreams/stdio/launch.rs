//! What a process is started with.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn there_is_no_shell_and_only_the_given_environment() {
    let script =
        r#"printf '%s\n' "$@" >arguments; env >environment; exec sh ../work/scripted_server.sh"#;
    let words = ["two words", "$HOME", "*", "; touch ran", "`touch ran`"];
    let command = [&["sh", "-c", script, "sh"][..], &words].concat();
    let variables = json!({ "PLAIN": "a b", "PASSED": "${GATEWAYS_OWN}" });
    let env = scripted_env(json!({ "command": command, "env": variables, "cwd": "inner" })).await;
    std::fs::create_dir(env.path("inner")).unwrap();
    env.save();
    let mut run = env.command(&["run"]);
    run.envs([
        ("GATEWAYS_OWN", "named"),
        ("GATEWAYS_SECRET", "synthetic"),
        ("HOME", "/home/synthetic"),
    ]);
    let gateway = GatewayProcess::start(run).await;
    assert_eq!(
        env.agent(&gateway, json!({})).call_reason("any").await,
        "ok"
    );

    let read = |name| std::fs::read_to_string(env.path("inner").join(name)).unwrap();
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
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let received_text = ScriptedServer::of(&env, &agent).await.received_text();
    assert!(
        received_text.contains("tools/call") && !received_text.contains(&agent.token),
        "{received_text}"
    );
}

#[tokio::test]
async fn standard_error_is_shown_only_when_asked_for() {
    for is_shown in [false, true] {
        let command = ["sh", "-c", "echo a private remark >&2"];
        let (env, gateway) =
            serve_scripted(json!({ "command": command, "stderr": is_shown })).await;
        assert_eq!(
            env.agent(&gateway, json!({})).call_reason("any").await,
            "upstream_unavailable"
        );
        gateway.wait_for_log("a server's process ended").await;
        assert_eq!(gateway.log().contains("a private remark"), is_shown);
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_load_errors() {
    for (settings, told) in [
        (
            json!({ "command": "sh scripted_server.sh" }),
            "there is no shell",
        ),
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
        let env = scripted_env(settings).await;
        env.save();
        let output = env.run(&["check"]).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(told),
            "{told}: {output:?}"
        );
    }
}
