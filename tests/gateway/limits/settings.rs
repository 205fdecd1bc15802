//! Each setting under `limits`, except those of streams and of the drain.

use serde_json::{Value, json};

use crate::support::*;

async fn serve_within(limits: Value) -> (TestEnv, GatewayProcess, Agent) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = limits;
    env.config["servers"]["other"] = env.config["servers"]["s"].clone();
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    (env, gateway, agent)
}

fn text_of(bytes: usize) -> Value {
    json!({ "text": "x".repeat(bytes) })
}

#[tokio::test]
async fn the_stated_defaults_hold() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    for (length, status) in [(16 << 20, 100), ((16 << 20) + 1, 413)] {
        let lines = format!("expect: 100-continue\r\ncontent-length: {length}");
        assert_eq!(
            RawConnection::post(&gateway, &agent.token, &lines)
                .await
                .status()
                .await,
            status
        );
    }
    for (depth, status) in [(128, 200), (129, 400), (100_000, 400)] {
        let nested = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
        let ping =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{nested}}}}}"#);
        env.upstream
            .respond_with(|_| reply(200, "application/json", "{}"));
        assert_eq!(agent.raw(ping).fetch().await.status, status, "{depth}");
    }
    for (padding, status) in [(65_000, 200), (66_000, 431)] {
        let head = format!(
            "GET /healthz HTTP/1.1\r\nx-long: {}\r\n\r\n",
            "x".repeat(padding)
        );
        assert_eq!(
            RawConnection::open(&gateway, &head).await.status().await,
            status
        );
    }
    for (padding, status) in [(24_000, 200), (25_000, 401)] {
        assert_eq!(
            env.agent(&gateway, text_of(padding))
                .call("t", json!({}))
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn sizes_and_depth_can_be_set() {
    let limits = json!({ "request_size": "1KiB", "json_depth": 8, "token_size": "1KiB", "header_size": "8KiB" });
    let (env, gateway, agent) = serve_within(limits).await;
    // The client is still sending when it is refused, and must get to read why.
    let large = agent.call("t", text_of(4 << 20)).await;
    assert!(
        large.status == 413 && large.body.contains("1024"),
        "{large:?}"
    );
    let mut undeclared =
        RawConnection::post(&gateway, &agent.token, "transfer-encoding: chunked").await;
    undeclared
        .send(&format!("200\r\n{}\r\n", " ".repeat(512)).repeat(3))
        .await;
    assert_eq!(undeclared.status().await, 413);
    assert_eq!(
        agent.call("t", json!({ "a": [[[[[[1]]]]]] })).await.status,
        400
    );
    assert_eq!(
        env.agent(&gateway, text_of(1024))
            .call("t", json!({}))
            .await
            .status,
        401
    );
    let mut long_head = RawConnection::post(
        &gateway,
        &agent.token,
        &format!("x-long: {}", "x".repeat(20_000)),
    )
    .await;
    assert_eq!(long_head.status().await, 431);
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(
        agent.call("t", json!({ "a": [[[[[1]]]]] })).await.reason(),
        "ok"
    );
}

#[tokio::test]
async fn the_token_is_checked_before_the_body_is_read() {
    let (_env, gateway) = serve(ALLOW_ALL).await;
    for lines in [
        "content-length: 1000",
        "content-length: 1000\r\nexpect: 100-continue",
        "content-length: 99999999",
    ] {
        assert_eq!(
            RawConnection::post(&gateway, "forged", lines)
                .await
                .status()
                .await,
            401
        );
    }
}

#[tokio::test]
async fn slow_senders_are_cut_off() {
    let (_env, gateway, agent) = serve_within(json!({ "body_timeout": "200ms" })).await;
    let mut slow_body = RawConnection::post(&gateway, &agent.token, "content-length: 100").await;
    slow_body.send("{").await;
    assert_eq!(slow_body.status().await, 408);

    let (_env, gateway, _) =
        serve_within(json!({ "header_timeout": "200ms", "idle_timeout": "1h" })).await;
    let closed = async |sent| {
        RawConnection::open(&gateway, sent)
            .await
            .until_closed()
            .await
    };
    tokio::join!(
        closed(""),
        closed("P"),
        closed("PRI * HTTP/2"),
        closed("POST /s/mcp HTTP/1.1\r\n")
    );
}

#[tokio::test]
async fn a_head_may_come_in_pieces_and_a_long_body_on_any_connection() {
    let (env, gateway, agent) = serve_within(json!({ "header_timeout": "1h" })).await;
    let mut held = Vec::new();
    for _ in 0..70 {
        held.push(RawConnection::open(&gateway, "G").await);
    }
    gateway.until_metric("mcp_pep_open_connections 70").await;
    held[0].send("ET /healthz HTTP/1.1\r\n\r\n").await;
    assert_eq!(held[0].status().await, 200);
    assert_eq!(
        RawConnection::open(&gateway, "PRINT /s/mcp HTTP/1.1\r\n\r\n")
            .await
            .status()
            .await,
        405
    );
    // With so many open, a new connection reads in short pieces.
    assert_eq!(agent.call("t", text_of(1 << 20)).await.reason(), "ok");
    assert_eq!(
        env.upstream.last().json()["params"]["arguments"],
        text_of(1 << 20)
    );
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_a_waiting_one_is_not() {
    let (env, gateway, agent) = serve_within(json!({ "idle_timeout": "1s" })).await;
    let gate = env.upstream.stall_slow_calls();
    let waiting = env.upstream.receive_slow_call(&agent, json!({})).await;
    let mut idle = RawConnection::open(
        &gateway,
        "GET /healthz HTTP/1.1\r\nhost: gateway.test\r\n\r\n",
    )
    .await;
    assert_eq!(idle.status().await, 200);
    idle.until_closed().await;
    drop(gate);
    assert_eq!(waiting.await.unwrap().reason(), "ok");
}

#[tokio::test]
async fn one_caller_or_one_hung_server_does_not_starve_the_others() {
    let (env, gateway, greedy) =
        serve_within(json!({ "calls_per_caller": 2, "calls_per_server": 3 })).await;
    let second = env.agent(&gateway, json!({ "sub": "user-2" }));
    let gate = env.upstream.stall_slow_calls();
    let stall = |agent| env.upstream.receive_slow_call(agent, json!({}));
    let mut waiting = vec![stall(&greedy).await, stall(&greedy).await];
    let refused = greedy.call("t", json!({})).await.refusal();
    assert_eq!(
        json!([refused["action"], refused["rule"]]),
        json!(["retry", "limits.calls_per_caller"])
    );
    assert_eq!(
        greedy
            .notify("notifications/cancelled", json!({ "requestId": 1 }))
            .fetch()
            .await
            .status,
        202
    );
    assert_eq!(
        greedy
            .raw(r#"{"jsonrpc":"2.0","id":7,"result":{}}"#)
            .fetch()
            .await
            .status,
        202
    );
    assert_eq!(second.call_reason("t").await, "ok");

    waiting.push(stall(&second).await);
    gateway.reload().await.unwrap();
    assert_eq!(
        second.call("t", json!({})).await.refusal()["rule"],
        "limits.calls_per_server"
    );
    let elsewhere = env.agent(
        &gateway,
        json!({ "aud": format!("{PUBLIC_URL}/other/mcp") }),
    );
    assert_eq!(
        Agent {
            url: format!("{}/other/mcp", gateway.origin),
            ..elsewhere
        }
        .call_reason("t")
        .await,
        "ok"
    );
    drop(gate);
    for call in waiting {
        assert_eq!(call.await.unwrap().reason(), "ok");
    }
    assert_eq!(greedy.call_reason("t").await, "ok");
}

#[tokio::test]
async fn large_messages_share_a_budget_that_small_ones_do_not_need() {
    let (env, gateway, greedy) = serve_within(json!({ "buffered": "1MiB" })).await;
    let second = env.agent(&gateway, json!({ "sub": "user-2" }));
    let gate = env.upstream.stall_slow_calls();
    let held = env
        .upstream
        .receive_slow_call(&greedy, text_of(150_000))
        .await;
    assert_eq!(
        greedy.call("t", text_of(150_000)).await.reason(),
        "gateway_unavailable"
    );
    assert_eq!(greedy.call("t", text_of(60_000)).await.reason(), "ok");
    // As long as the last, but many times larger once it is parsed.
    assert_eq!(
        greedy
            .call("t", json!({ "a": vec![0; 30_000] }))
            .await
            .reason(),
        "gateway_unavailable"
    );
    assert_eq!(second.call("t", text_of(150_000)).await.reason(), "ok");

    let also_held = env
        .upstream
        .receive_slow_call(&second, text_of(600_000))
        .await;
    let third = env.agent(&gateway, json!({ "sub": "user-3" }));
    assert_eq!(
        third.call("t", text_of(150_000)).await.reason(),
        "gateway_unavailable"
    );
    assert_eq!(
        [third.call_reason("t").await, greedy.call_reason("t").await],
        ["ok", "ok"]
    );
    drop(gate);
    assert_eq!(
        [
            held.await.unwrap().reason(),
            also_held.await.unwrap().reason()
        ],
        ["ok", "ok"]
    );
    assert_eq!(third.call("t", text_of(900_000)).await.reason(), "ok");
}

#[tokio::test]
async fn a_full_token_cache_forgets_and_refuses_nobody() {
    let (env, gateway, first) = serve_within(json!({ "token_cache": "8KiB" })).await;
    let mut agents = vec![first];
    agents.extend((0..20).map(|_| env.agent(&gateway, json!({}))));
    let mut minted_ids = std::collections::HashSet::new();
    for agent in agents.iter().chain(&agents) {
        assert_eq!(agent.call_reason("t").await, "ok");
        minted_ids.insert(env.upstream.last().claims()["jti"].to_string());
    }
    // A caller that was remembered would be given the same minted token again.
    assert!(minted_ids.len() > agents.len());
}
