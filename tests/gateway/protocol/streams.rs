use serde_json::json;

use crate::support::*;

fn call(agent: &Agent) -> reqwest::RequestBuilder {
    agent.modern("tools/call", json!({ "name": "t" }))
}

fn result_of(bytes: usize) -> String {
    sse(
        json!({ "id": 1, "result": { "content": [{ "type": "text", "text": "x".repeat(bytes) }] } }),
    )
}

#[tokio::test]
async fn each_event_arrives_as_it_was_sent_before_the_next_exists() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    // Only the stateless revision leaves events' ids as they are, and a GET stream carries no answer.
    for (request, id, count) in [
        (call(&agent), "id", 5),
        (agent.modern("tools/list", json!({})), "id", 5),
        (agent.legacy("tools/list", json!({})), "event", 5),
        (agent.bare(reqwest::Method::GET), "event", 4),
    ] {
        let events = env.upstream.stream_next();
        let mut stream = request.stream().await;
        let mut sent = String::new();
        assert_eq!(stream.response.headers()["x-accel-buffering"], "no");
        for event in [
            "id: 1\r\nretry: 500\r\ndata:\r\n\r\n",
            ": a comment\n",
            "id: 2\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\ndata: \"method\":\"notifications/progress\"}\n\n",
            "data:{\"jsonrpc\":\"2.0\",\"id\":\"s-1\",\"method\":\"ping\"}\r\r",
            "id: 3\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"text\":\"é\"}}\r\n\r\n",
        ].into_iter().take(count) {
            let event = &event.replace("id: ", &format!("{id}: "));
            event.chars().for_each(|letter| events.send(letter.into()).unwrap());
            sent.push_str(event);
            assert_eq!(stream.until(&sent).await, sent);
        }
        drop(events);
        assert_eq!(stream.rest().await, sent);
    }
}

#[tokio::test]
async fn a_large_event_passes_and_one_over_the_limit_is_an_error_for_its_request() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "answer_size": "4MiB" });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    env.upstream.stream_next().send(result_of(3 << 20)).unwrap();
    assert!(call(&agent).fetch().await.body == result_of(3 << 20));

    env.upstream.stream_next().send(result_of(5 << 20)).unwrap();
    let event = call(&agent).fetch().await.json();
    env.upstream.respond_with(|received| {
        received.result(json!({ "tools": [{ "name": "x".repeat(5 << 20) }] }))
    });
    for error in [
        event,
        agent.legacy("tools/list", json!({})).fetch().await.json(),
    ] {
        assert_eq!(
            json!([error["id"], error["error"]["data"]["reason"]]),
            json!([1, "answer_too_large"])
        );
    }
    gateway.wait_for_log("limits.answer_size").await;
}

#[tokio::test]
async fn keep_alives_come_only_between_events() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "keep_alive": "20ms" });
    let gateway = env.start().await;
    let events = env.upstream.stream_next();
    let event = result_of(10);
    events.send(event[..20].into()).unwrap();
    let mut stream = call(&env.agent(&gateway, json!({}))).stream().await;
    stream.until("\n\n:").await;
    events.send(event[20..].into()).unwrap();
    drop(events);
    let all = stream.rest().await;
    assert_eq!(
        all.split_inclusive("\n\n")
            .filter(|part| !part.starts_with(':'))
            .collect::<String>(),
        event
    );
}

#[tokio::test]
async fn a_hang_up_reaches_the_upstream_frees_the_permit_and_is_audited() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "calls_per_caller": 1 });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let events = env.upstream.stream_next();
    drop(call(&agent).stream().await);
    eventually("the stream to close", async || {
        events.is_closed().then_some(())
    })
    .await;
    gateway.until_metric("mcp_pep_open_streams 0").await;
    agent.until_reason("t", "ok").await;

    let gate = env.upstream.stall_slow_calls();
    let unanswered = env.upstream.receive_slow_call(&agent, json!({})).await;
    unanswered.abort();
    // Only the mock's own receiver is left once the waiting handler is dropped.
    eventually("the call to be cancelled", async || {
        (gate.receiver_count() == 1).then_some(())
    })
    .await;
    agent.until_reason("t", "ok").await;
    eventually("both outcomes", async || {
        (env.trail_text().matches("hang_up").count() == 2).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_clients_replies_are_forwarded() {
    let (env, gateway) = serve("rules: [{ name: r, effect: allow, tools: [t] }]").await;
    for body in [
        r#"{"jsonrpc":"2.0","id":"s-1","result":{"action":"accept","content":{"ok":true}}}"#,
        r#"{"jsonrpc":"2.0","id":0,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":2,"error":{"code":-1,"message":"declined"}}"#,
    ] {
        assert_eq!(
            env.agent(&gateway, json!({}))
                .raw(body)
                .fetch()
                .await
                .status,
            202
        );
        assert_eq!(env.upstream.last().body, body);
    }
}
