//! The log never holds up the gateway, and never drowns in one warning.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::trail::{metric, stop};
use crate::support::*;

async fn with_server_down() -> (World, TcpSocket) {
    let (mut world, closed) = (World::new(ALLOW_ALL).await, TcpSocket::new_v4().unwrap());
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    world.config["servers"]["s"]["url"] =
        json!(format!("http://{}/mcp", closed.local_addr().unwrap()));
    (world, closed)
}

#[tokio::test]
async fn a_repeated_warning_is_summed() {
    let (world, _closed) = with_server_down().await;
    let mut gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
    for _ in 0..100 {
        assert_eq!(agent.tries("t").await, "upstream_unavailable");
    }
    stop(&mut gateway).await;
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
    let (mut world, _closed) = with_server_down().await;
    // Each broken file is a line of the log at every reload.
    std::fs::create_dir(world.path("teams")).unwrap();
    (0..500).for_each(|number| world.write(&format!("teams/team-{number}.yaml"), "{"));
    world.config["servers_dir"] = json!("teams");
    world.save();
    let mut child = world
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
    let mut gateway = Process::listening(child, &line);

    eventually("lines to be dropped", async || {
        gateway.signal(rustix::process::Signal::HUP);
        assert_eq!(
            world.agent(&gateway, json!({})).tries("t").await,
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
    stop(&mut gateway).await;
}
