//! The refusal and the log say why a call got no process.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_command_that_cannot_start_is_explained() {
    for (settings, cause) in [
        (
            json!({ "command": ["no-such-program"] }),
            "`command` was not found",
        ),
        (
            json!({ "command": ["./no-such-program"] }),
            "`command` was not found",
        ),
        (
            json!({ "command": ["./scripted_server.sh"] }),
            "is not executable",
        ),
        (
            json!({ "command": ["scripted_server.sh"], "env": { "PATH": "work" } }),
            "is not executable",
        ),
        (json!({ "command": ["../work"] }), "is not executable"),
        (json!({ "command": ["./orphan"] }), "the interpreter"),
        (json!({ "cwd": "no-such-folder" }), "working folder"),
    ] {
        let env = scripted_env(settings).await;
        env.write("work/orphan", "#!/no-such-interpreter\n");
        set_permissions(env.path("work/orphan"), Permissions::from_mode(0o755)).unwrap();
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        let call = agent.call("any", json!({})).await;
        assert_has(
            &call.refusal(),
            json!({ "reason": "upstream_unavailable", "sent": false }),
        );
        let discovery = agent.modern("server/discover", json!({})).fetch().await;
        let handshake = agent.initialize(LEGACY).fetch().await;
        assert_eq!([discovery.status, handshake.status], [502; 2]);
        for response in [call, discovery, handshake] {
            assert_says(&response.body, &[cause]);
            assert!(!response.body.contains("no-such"), "{response:?}");
        }
        assert_says(&gateway.wait_for_log("cannot start `").await, &[cause]);
    }
}

#[tokio::test]
async fn an_exit_at_start_and_the_back_off_after_it_are_explained() {
    let (env, gateway) = serve_scripted(json!({ "command": ["env", "no-such-program"] })).await;
    let agent = env.agent(&gateway, json!({}));
    assert_says(
        &agent.initialize(LEGACY).fetch().await.body,
        &["exited at start"],
    );
    assert_says(
        &gateway.wait_for_log("exit status: 127").await,
        &["may lack `PATH`"],
    );
    eventually("a back-off", async || {
        let response = agent.initialize(LEGACY).fetch().await;
        response
            .body
            .contains("not started again yet")
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_full_server_names_the_limit() {
    for limit in ["max", "per_caller"] {
        let (env, gateway) = serve_scripted(json!({ "processes": { limit: 1 } })).await;
        let agent = env.agent(&gateway, json!({}));
        let (session, _) = Session::open(&env, &agent).await;
        let _busy = session.bare(Method::GET).stream().await;
        let setting = format!("processes.{limit}");
        assert_says(
            &agent.call("any", json!({})).await.body,
            &["it is full", &setting],
        );
        gateway.wait_for_log(&setting).await;
    }
}

#[tokio::test]
async fn a_call_that_waits_for_the_check_of_the_pins_gets_the_cause_too() {
    let settings = json!({ "command": ["no-such-program"], "pins": "s.lock.json" });
    let env = scripted_env(settings).await;
    let lock = json!({
        "version": 1, "approved_by": "reviewer", "approved_at": "2026-01-01T00:00:00Z",
        "tools": { "any": tool_definition("any", json!({})) }, "prompts": {}, "resourceTemplates": {},
    });
    env.write("s.lock.json", lock.to_string());
    let gateway = env.start().await;
    for _ in 0..2 {
        let call = env.agent(&gateway, json!({})).call("any", json!({})).await;
        assert_says(&call.body, &["`command` was not found", r#""sent":false"#]);
    }
}
