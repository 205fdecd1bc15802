//! The processes of a stdio member, for each caller or shared by all.

use super::*;

/// These cases give the scripted server a handshake and a list, and no stateless revision.
const MORE_CASES: &str = r#"
    *'"server/discover"'*) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"No."}}\n' "${id%%[!0-9]*}" ;;
    *'"initialize"'*) printf '{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}}\n' "${id%%[!0-9]*}" ;;
    *'"tools/list"'*) printf '{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"work","inputSchema":{"type":"object"}}]}}\n' "${id%%[!0-9]*}" ;;
"#;

/// The stdio server `s` and the HTTP server `b` behind `all`.
async fn setup(settings: Value) -> Setup {
    let mut setup = Setup::new(Sessions)
        .await
        .endpoint(json!({ "servers": ["s", "b"] }));
    let env = &mut setup.env;
    std::fs::create_dir(env.path("work")).unwrap();
    let cases = "case $line in";
    env.write(
        "work/server.sh",
        SCRIPTED_SERVER.replacen(cases, &format!("{cases}{MORE_CASES}"), 1),
    );
    env.config["servers"]["s"] =
        json!({ "command": ["sh", "server.sh"], "cwd": "work", "policy": "s.yaml" });
    setup
        .server("s", settings)
        .policy("s", "  - { name: never, effect: deny, tools: denied }")
}

async fn shared() -> Fixture {
    setup(json!({ "processes": { "share": true } }))
        .await
        .start()
        .await
}

async fn process_of(fixture: &Fixture, client: &Client, tool: &str) -> ScriptedServer {
    ScriptedServer::from_response(&fixture.deployment.env, &client.call(tool, json!({})).await)
}

fn started(fixture: &Fixture) -> usize {
    started_servers(&fixture.deployment.env).len()
}

fn start_waiting(client: &Client, mark: &str) -> tokio::task::JoinHandle<TestResponse> {
    let params = merged(unanswered_call(mark), &json!({ "name": "s__wait" }));
    spawn_request(client.request("tools/call", params))
}

#[tokio::test]
async fn a_process_starts_only_for_a_call_that_may_be_allowed() {
    for revision in REVISIONS {
        let fixture = setup(json!({})).await.start().await;
        let client = fixture.client(revision).await;
        let _stream = client.listen().await;
        assert_eq!(client.outcome("b__work").await, "b");
        assert_eq!(client.outcome("s__denied").await, "policy_denied");
        assert_eq!(started(&fixture), 0);
        assert!(process_of(&fixture, &client, "s__work").await.is_running());
    }
}

#[tokio::test]
async fn each_caller_has_one_process_for_all_its_sessions() {
    let fixture = setup(json!({})).await.start().await;
    let first = fixture.client(Sessions).await;
    let second = fixture.client(Sessions).await;
    let process = process_of(&fixture, &first, "s__work").await;
    assert_eq!(process_of(&fixture, &second, "s__work").await, process);
    assert_ne!(
        process_of(&fixture, &fixture.other_client(Sessions).await, "s__work").await,
        process
    );

    assert_eq!(
        first
            .session()
            .bare(reqwest::Method::DELETE)
            .fetch()
            .await
            .status,
        200
    );
    assert_eq!(process_of(&fixture, &second, "s__work").await, process);
    assert_eq!(started(&fixture), 2);
}

#[tokio::test]
async fn with_pins_a_list_starts_no_process() {
    let setup = setup(json!({ "pins": "s.lock.json" })).await;
    setup.env.save();
    stdout_of(
        &setup.env,
        &[
            "pin",
            "--server",
            "s",
            "--yes",
            "--by",
            "synthetic-reviewer",
        ],
    )
    .await;
    let fixture = setup.start().await;
    // The first call waits for the gateway's own check of the pins, which has a process too.
    process_of(&fixture, &fixture.other_client(Sessions).await, "s__work").await;
    let before = started(&fixture);
    for revision in REVISIONS {
        assert_eq!(
            fixture.client(revision).await.tools().await,
            ["s__work", "b__work", "b__pay"]
        );
    }
    assert_eq!(started(&fixture), before);
}

#[tokio::test]
async fn at_the_limit_an_idle_process_makes_room_and_a_busy_one_does_not() {
    for revision in REVISIONS {
        let fixture = setup(json!({ "processes": { "max": 1, "per_caller": 1 } }))
            .await
            .start()
            .await;
        let client = fixture.client(revision).await;
        let other = fixture.other_client(revision).await;
        let _stream = client.listen().await;
        let evicted = process_of(&fixture, &client, "s__work").await;
        process_of(&fixture, &other, "s__work").await;
        evicted.wait_for_exit().await;

        let process = process_of(&fixture, &client, "s__work").await;
        let call = start_waiting(&client, "busy");
        let request = process.wait_for_message("busy").await;
        assert_eq!(other.outcome("s__work").await, "upstream_unavailable");
        process.send_result(&request, "finished");
        assert_eq!(call.await.unwrap().json()["result"]["text"], "finished");
    }
}

#[tokio::test]
async fn a_shared_process_serves_all_callers_also_at_its_own_path() {
    let fixture = shared().await;
    let process = process_of(&fixture, &fixture.client(Sessions).await, "s__work").await;
    for revision in REVISIONS {
        assert_eq!(
            process_of(&fixture, &fixture.other_client(revision).await, "s__work").await,
            process
        );
        let own =
            Client::connect(fixture.agent_at("s", json!({ "sub": "user-3" })), revision).await;
        assert_eq!(own.tools().await, ["work"]);
        assert_eq!(process_of(&fixture, &own, "work").await, process);
    }
    let handshake = process.wait_for_message("initialize").await;
    assert_eq!(handshake["params"]["capabilities"], json!({}));
    assert_eq!(handshake["params"]["clientInfo"]["name"], "mcp-pep");
}

#[tokio::test]
async fn nothing_crosses_between_the_callers_of_a_shared_process() {
    let fixture = shared().await;
    let client = fixture.client(Sessions).await;
    let other = fixture.other_client(Sessions).await;
    let process = process_of(&fixture, &client, "s__work").await;
    let calls = [
        ("first", start_waiting(&client, "first")),
        ("second", start_waiting(&other, "second")),
    ];
    let first = process.wait_for_message("first").await;
    let second = process.wait_for_message("second").await;
    process.send(json!({ "method": "notifications/message", "params": { "level": "error", "data": "about someone" } }));
    process.send(json!({ "id": "asking", "method": "roots/list" }));
    assert_eq!(
        process.wait_for_message("asking").await["error"]["code"],
        -32601
    );
    for (request, mark) in [(&second, "second"), (&first, "first")] {
        process.send_progress(request, mark);
        process.send_result(request, mark);
    }
    for (mark, call) in calls {
        let messages = sse_messages(&call.await.unwrap().body);
        assert_eq!(messages.len(), 2, "{messages:?}");
        assert_has(
            &messages[0]["params"],
            json!({ "progressToken": "mine", "message": mark }),
        );
        assert_has(&messages[1], json!({ "id": 1, "result": { "text": mark } }));
    }
}

#[tokio::test]
async fn a_caller_cancels_only_its_own_call_in_a_shared_process() {
    let fixture = shared().await;
    let client = fixture.client(Sessions).await;
    let other = fixture.other_client(Sessions).await;
    let process = process_of(&fixture, &client, "s__work").await;
    let kept = start_waiting(&client, "kept");
    let kept_request = process.wait_for_message("kept").await;
    let _dropped = start_waiting(&other, "dropped");
    let dropped_request = process.wait_for_message("dropped").await;
    other.cancel("enough").await;
    assert_eq!(
        process.wait_for_message(CANCELLED).await["params"]["requestId"],
        dropped_request["id"]
    );
    process.send_result(&kept_request, "finished");
    assert_eq!(kept.await.unwrap().json()["result"]["text"], "finished");
}

#[tokio::test]
async fn a_stalled_client_of_a_shared_process_stalls_nobody() {
    let fixture = shared().await;
    let client = fixture.client(Sessions).await;
    let other = fixture.other_client(Sessions).await;
    let process = process_of(&fixture, &client, "s__work").await;
    let params = merged(unanswered_call("stalled"), &json!({ "name": "s__wait" }));
    let _never_read = tokio::spawn(client.request("tools/call", params).send());
    let stalled = process.wait_for_message("stalled").await;
    let call = start_waiting(&other, "behind");
    let behind = process.wait_for_message("behind").await;
    // This is more than the sockets and the gateway's queues hold.
    let filler = "x".repeat(32 << 10);
    for _ in 0..512 {
        process.send_progress(&stalled, &filler);
    }
    process.send_result(&behind, "finished");
    assert_eq!(call.await.unwrap().json()["result"]["text"], "finished");
}

#[tokio::test]
async fn a_crash_heals_and_the_call_is_not_repeated() {
    for is_shared in [false, true] {
        let fixture = setup(json!({ "processes": { "share": is_shared } }))
            .await
            .start()
            .await;
        let client = fixture.client(Sessions).await;
        let crashed = process_of(&fixture, &client, "s__work").await;
        assert_eq!(client.outcome("s__crash").await, "upstream_unavailable");
        assert_eq!(client.outcome("b__work").await, "b");
        let healed = eventually("a new process", async || {
            let response = client.call("s__work", json!({})).await;
            (response.reason() == "ok")
                .then(|| ScriptedServer::from_response(&fixture.deployment.env, &response))
        })
        .await;
        assert_ne!(healed, crashed);
        assert_says(&healed.received_text(), &["notifications/initialized"]);
        assert!(!healed.received_text().contains("crash"));
    }
}

#[tokio::test]
async fn crashes_of_a_shared_process_do_not_keep_it_down_for_longer_and_longer() {
    let fixture = shared().await;
    let client = fixture.client(Sessions).await;
    for _ in 0..4 {
        process_of(&fixture, &client, "s__work").await;
        assert_eq!(client.outcome("s__crash").await, "upstream_unavailable");
        eventually("a new process", async || {
            let response = client.call("s__work", json!({})).await;
            let waits_longer =
                response.body.contains("back-off") && !response.body.contains("is 250 ms");
            assert!(!waits_longer, "{response:?}");
            (response.reason() == "ok").then_some(())
        })
        .await;
    }
}
