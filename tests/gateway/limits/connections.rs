//! The limit on connections, and clients that close theirs half-way.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

const PROBE: &str = "GET /healthz HTTP/1.1\r\nhost: gateway.test\r\n\r\n";

async fn serve_connections(limit: usize) -> (TestEnv, GatewayProcess) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "connections": limit, "header_timeout": "1h" });
    let gateway = env.start().await;
    (env, gateway)
}

async fn call(gateway: &GatewayProcess, agent: &Agent, tool: &str) -> RawConnection {
    let body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool } })
            .to_string();
    let mut socket = RawConnection::post(
        gateway,
        &agent.token,
        &format!("content-length: {}", body.len()),
    )
    .await;
    socket.send(&body).await;
    socket
}

#[tokio::test]
async fn connections_that_never_had_a_valid_token_make_room() {
    for first_bytes in [PROBE, ""] {
        let (env, gateway) = serve_connections(3).await;
        let agent = env.agent(&gateway, json!({}));
        let gate = env.upstream.stall_slow_calls();
        let working = env.upstream.receive_slow_call(&agent, json!({})).await;
        let oldest = RawConnection::open(&gateway, first_bytes).await;
        let _newer = RawConnection::open(&gateway, first_bytes).await;
        gateway.until_metric("mcp_pep_open_connections 3").await;

        assert_eq!(call(&gateway, &agent, "t").await.status().await, 200);
        oldest.until_closed().await;
        gateway.wait_for_log("closed to make room").await;
        gateway
            .until_metric("mcp_pep_evicted_connections_total 1")
            .await;
        drop(gate);
        assert_eq!(working.await.unwrap().reason(), "ok");
    }
}

#[tokio::test]
async fn the_idle_connections_of_one_caller_make_room() {
    let (env, gateway) = serve_connections(3).await;
    let mut held = Vec::new();
    for _ in 0..3 {
        held.push(
            call(
                &gateway,
                &env.agent(&gateway, json!({ "sub": "greedy" })),
                "t",
            )
            .await,
        );
        assert_eq!(held.last_mut().unwrap().status().await, 200);
    }
    assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
}

#[tokio::test]
async fn a_connection_gets_503_while_all_the_others_have_calls_under_way() {
    let (env, gateway) = serve_connections(2).await;
    let agent = env.agent(&gateway, json!({}));
    let gate = env.upstream.stall_slow_calls();
    let working = [
        env.upstream.receive_slow_call(&agent, json!({})).await,
        env.upstream.receive_slow_call(&agent, json!({})).await,
    ];
    assert_eq!(
        RawConnection::post(&gateway, &agent.token, "content-length: 0")
            .await
            .status()
            .await,
        503
    );
    gateway.wait_for_log("a new one was refused").await;
    gateway
        .until_metric("mcp_pep_refused_connections_total 1")
        .await;
    drop(gate);
    for call in working {
        assert_eq!(call.await.unwrap().reason(), "ok");
    }
}

#[tokio::test]
async fn a_request_followed_at_once_by_a_half_close_is_answered() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream.respond_with_async(async |received| {
        // The FIN arrives first.
        tokio::time::sleep(Duration::from_millis(50)).await;
        received.result(json!({ "text": "x".repeat(3 << 20) + "the end" }))
    });
    let agent = env.agent(&gateway, json!({}));
    let mut socket = call(&gateway, &agent, "t").await;
    socket.stop_sending().await;
    assert!(socket.rest().await.contains("the end"));
}

#[tokio::test]
async fn a_client_that_hangs_up_at_once_is_still_noticed() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let _gate = env.upstream.stall_slow_calls();
    drop(call(&gateway, &env.agent(&gateway, json!({})), "slow").await);
    let recorded = wait_for_records(&env, &["--tool", "slow"], 2).await;
    assert_eq!(recorded[1]["outcome"], "hang_up");
}

#[tokio::test]
async fn one_callers_stalled_requests_at_all_servers_leave_room_for_others() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "connections": 16, "body_timeout": "1h" });
    let audiences = json!({ "audiences": [format!("{PUBLIC_URL}/s/mcp")] });
    env.config["servers"]["t"] = merged(env.config["servers"]["s"].clone(), &audiences);
    let gateway = env.start().await;
    let token = env.agent(&gateway, json!({ "sub": "greedy" })).token;
    let mut held = Vec::new();
    for server in ["s", "t"].repeat(8) {
        let head =
            format!("POST /{server}/mcp HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\n");
        let rest =
            "content-type: application/json\r\ncontent-length: 9\r\nexpect: 100-continue\r\n\r\n";
        let mut socket = RawConnection::open(&gateway, &(head + rest)).await;
        held.push((socket.status().await, socket));
    }
    assert_eq!(held.iter().filter(|(status, _)| *status == 100).count(), 10);
    assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
}
