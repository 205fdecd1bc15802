//! Crashes and full disks.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const NUMBERED: &str = r#"
rules: [{ name: all, effect: allow, tools: ["*"] }]
audit: { reveal: [args.n] }
"#;

async fn assert_every_forwarded_call_is_recorded(env: &TestEnv) {
    let decisions = search_trail(env, &["--type", "decision", "--decision", "allow"]).await;
    let recorded: HashSet<&Value> = decisions
        .iter()
        .map(|record| &record["values"][0]["clear"])
        .collect();
    for received in env
        .upstream
        .received_requests()
        .iter()
        .filter(|received| !received.body.is_empty())
    {
        let number = &received.json()["params"]["arguments"]["n"];
        assert!(
            number.is_string() && recorded.contains(number),
            "call {number} has no record"
        );
    }
}

#[tokio::test]
async fn kill_9_under_load_loses_no_call_that_the_upstream_saw() {
    let mut env = TestEnv::new(NUMBERED).await;
    env.config["audit"] = json!({ "file_size": "16KiB" });
    for round in 1..=3 {
        let mut gateway = env.start().await;
        let mut callers = tokio::task::JoinSet::new();
        for caller in 0..16 {
            let agent = env.agent(&gateway, json!({}));
            callers.spawn(async move {
                for call in 0..2000 {
                    let params =
                        json!({ "name": "work", "arguments": { "n": format!("{round}-{caller}-{call}") } });
                    if agent.modern("tools/call", params).send().await.is_err() {
                        break;
                    }
                }
            });
        }
        let enough = env.upstream.received_requests().len() + 150;
        eventually("load", async || {
            (env.upstream.received_requests().len() >= enough).then_some(())
        })
        .await;
        gateway.stop(Signal::KILL).await;
        callers.join_all().await;
    }
    stop_cleanly(&mut env.start().await).await;
    assert_every_forwarded_call_is_recorded(&env).await;
    assert_eq!(
        verify_trail(&env).await.len(),
        1,
        "a restart goes on with the same chain"
    );
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_is_shown_without_an_outcome() {
    let (env, mut gateway) = serve(ALLOW_ALL).await;
    let _open = env.upstream.stream_next();
    let _stream = env
        .agent(&gateway, json!({}))
        .modern("tools/call", json!({ "name": "work" }))
        .stream()
        .await;
    gateway.stop(Signal::KILL).await;
    let decision = &wait_for_records(&env, &["--tool", "work"], 1).await[0];
    let shown = stdout_of(
        &env,
        &["audit", "show", decision["call_id"].as_str().unwrap()],
    )
    .await;
    assert_says(&shown, &["Outcome", "not recorded"]);
}

#[cfg(target_os = "linux")]
mod full_disk {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use super::*;

    /// Past a limit on file size, writes fail as on a full disk.
    fn limit_files(gateway: &GatewayProcess, bytes: Option<u64>) {
        let limit = Rlimit {
            current: bytes,
            ..rustix::process::getrlimit(Resource::Fsize)
        };
        prlimit(
            Some(Pid::from_child(&gateway.child)),
            Resource::Fsize,
            limit,
        )
        .unwrap();
    }

    async fn fill(env: &TestEnv, gateway: &GatewayProcess, agent: &Agent) {
        limit_files(gateway, Some(env.trail_text().len() as u64 + 5000));
        for number in 0..100 {
            let reason = agent
                .call("work", json!({ "n": format!("filling-{number}") }))
                .await
                .reason();
            if reason != "ok" {
                return assert_eq!(reason, "gateway_unavailable");
            }
        }
        panic!("no call was refused");
    }

    async fn until_ready(gateway: &GatewayProcess) {
        eventually("readiness", async || {
            (gateway.get_admin("/readyz").await.status == 200).then_some(())
        })
        .await;
    }

    #[tokio::test]
    async fn refuses_calls_recovers_by_itself_and_loses_nothing() {
        let env = TestEnv::new(NUMBERED).await;
        let mut gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        let running = env.upstream.stream_next();
        let stream = agent
            .modern(
                "tools/call",
                json!({ "name": "long", "arguments": { "n": "long" } }),
            )
            .stream()
            .await;
        fill(&env, &gateway, &agent).await;

        let forwarded = env.upstream.received_requests().len();
        for _ in 0..5 {
            let response = agent.call("work", json!({ "n": "refused" })).await;
            assert_has(
                &response.refusal(),
                json!({ "reason": "gateway_unavailable", "action": "retry" }),
            );
        }
        assert_eq!(
            (
                gateway.get_admin("/readyz").await.status,
                gateway.get_admin("/healthz").await.status
            ),
            (503, 200)
        );
        assert_eq!(
            metric(
                &scrape_metrics(&gateway).await,
                "mcp_pep_audit_healthy",
                &[]
            ),
            Some(0.0)
        );
        running
            .send("data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n".into())
            .unwrap();
        drop(running);
        stream.rest().await;
        assert_eq!(env.upstream.received_requests().len(), forwarded);

        limit_files(&gateway, None);
        until_ready(&gateway).await;
        assert_eq!(
            agent.call("work", json!({ "n": "after" })).await.reason(),
            "ok"
        );
        stop_cleanly(&mut gateway).await;
        assert_eq!(verify_trail(&env).await[0]["torn_lines"], 0);
        assert_every_forwarded_call_is_recorded(&env).await;
        assert_eq!(
            search_trail(&env, &["--type", "outcome", "--outcome", "result"])
                .await
                .len(),
            forwarded + 1
        );
        // The first refusal has its records if its own write was the one to fail, and is counted if not.
        let summaries = search_trail(&env, &["--type", "summary"]).await;
        let counted: u64 = summaries
            .iter()
            .filter_map(|summary| summary["unrecorded"]["gateway_unavailable"].as_u64())
            .sum();
        assert_eq!(
            counted as usize
                + search_trail(&env, &["--type", "outcome", "--outcome", "failed"])
                    .await
                    .len(),
            6
        );
    }

    #[tokio::test]
    async fn recovers_when_the_open_file_is_deleted_to_make_room() {
        let env = TestEnv::new(NUMBERED).await;
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        fill(&env, &gateway, &agent).await;
        std::fs::remove_file(&trail_files(&env)[0]).unwrap();
        gateway
            .wait_for_log("the open audit file was removed")
            .await;
        until_ready(&gateway).await;
        assert_eq!(
            agent.call("work", json!({ "n": "after" })).await.reason(),
            "ok"
        );
        wait_for_records(&env, &["--arg", "n=after"], 2).await;
    }
}
