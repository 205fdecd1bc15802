//! Processes' pipes count against the limit on open files.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn processes_leave_room_for_connections_and_audit_files() {
    let mut env = scripted_env(json!({ "processes": { "max": 1000 } })).await;
    env.config["audit"] = json!({ "file_size": "4KiB" });
    env.save();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -n 160; exec "$0" run"#,
        env!("CARGO_BIN_EXE_mcp-pep"),
    ]);
    command.current_dir(env.folder.path()).stdin(Stdio::null());
    let gateway = GatewayProcess::start(command).await;
    gateway.wait_for_log("fewer processes").await;

    let client = http();
    let mut sessions = 0;
    for number in 0..60 {
        let agent = Agent {
            http: client.clone(),
            ..agent_for_user(&env, &gateway, &number.to_string())
        };
        sessions += usize::from(agent.initialize(LEGACY).fetch().await.status == 200);
    }
    assert!((10..=16).contains(&sessions), "{sessions} sessions");
    let probes = (0..20).map(|_| gateway.get("/healthz"));
    assert!(
        futures_util::future::join_all(probes)
            .await
            .iter()
            .all(|response| response.status == 200)
    );
    assert!(
        !gateway.log().contains("Too many open files"),
        "{}",
        gateway.log()
    );
}
