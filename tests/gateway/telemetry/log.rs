//! The log never holds up the gateway, and never drowns in one warning.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::*;

async fn with_server_down() -> (TestEnv, TcpSocket) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    env.config["servers"]["s"]["url"] =
        json!(format!("http://{}/mcp", closed.local_addr().unwrap()));
    (env, closed)
}

#[tokio::test]
async fn a_repeated_warning_is_summed() {
    let (env, _closed) = with_server_down().await;
    let mut gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    for _ in 0..100 {
        assert_eq!(agent.call_reason("t").await, "upstream_unavailable");
    }
    stop_cleanly(&mut gateway).await;
    gateway.wait_for_log("stopped").await;
    let lines = gateway.logged("no usable answer");
    let times = |line: &String| {
        serde_json::from_str::<Value>(line).unwrap()["times"]
            .as_u64()
            .unwrap_or(1)
    };
    assert!(
        lines.len() < 50 && lines.iter().map(times).sum::<u64>() == 100,
        "{lines:?}"
    );
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing_and_its_lost_lines_are_counted() {
    let (mut env, _closed) = with_server_down().await;
    // Each broken file is a line of the log at every reload.
    std::fs::create_dir(env.path("teams")).unwrap();
    (0..500).for_each(|number| env.write(&format!("teams/team-{number}.yaml"), "{"));
    env.config["servers_dir"] = json!("teams");
    env.save();
    let mut child = env
        .command(&["run"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap());
    let line = (&mut log)
        .lines()
        .map(Result::unwrap)
        .find(|line| line.contains("\"listening\""))
        .unwrap();
    let mut gateway = GatewayProcess::listening(child, &line);

    eventually("lines to be dropped", async || {
        gateway.signal(rustix::process::Signal::HUP);
        assert_eq!(
            env.agent(&gateway, json!({})).call_reason("t").await,
            "upstream_unavailable"
        );
        let dropped = metric(
            &gateway.get_admin("/metrics").await.body,
            "mcp_pep_log_lines_dropped_total",
            &[],
        );
        dropped.filter(|dropped| *dropped > 0.0)
    })
    .await;
    assert_eq!(gateway.get("/healthz").await.status, 200);
    stop_cleanly(&mut gateway).await;
}
