//! Translating between a stateless client and a member with sessions.

use super::*;

async fn connect() -> (Fixture, Client) {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Stateless).await;
    (fixture, client)
}

#[tokio::test]
async fn opening_makes_one_session_for_each_caller() {
    let (fixture, client) = connect().await;
    let outcomes = futures_util::future::join_all((0..4).map(|_| client.outcome("a__work"))).await;
    assert_eq!(outcomes, ["a"; 4]);
    assert_eq!(
        fixture
            .other_client(Stateless)
            .await
            .outcome("a__work")
            .await,
        "a"
    );
    assert_eq!(fixture.a.received("initialize").len(), 2);
    assert_eq!(fixture.a.received("notifications/initialized").len(), 2);
    for call in fixture.a.received("tools/call") {
        let session = if call.claims()["sub"] == "user-1" {
            "session-of-a-1"
        } else {
            "session-of-a-2"
        };
        assert_eq!(call.header("mcp-session-id"), Some(session));
    }
    assert!(fixture.b.mock.received_requests().is_empty());
}

#[tokio::test]
async fn meta_and_headers_are_those_of_the_old_revision() {
    let (fixture, client) = connect().await;
    client
        .result(
            "tools/call",
            json!({ "name": "a__work", "_meta": { "example.com/key": 1, LOG_LEVEL: "info" } }),
        )
        .await;
    let call = fixture.a.last("tools/call");
    assert_eq!(call.json()["params"]["_meta"]["example.com/key"], 1);
    assert!(
        !call.body.contains("io.modelcontextprotocol/"),
        "{}",
        call.body
    );
    assert_eq!(call.header("mcp-protocol-version"), Some(LEGACY));
    assert_eq!(call.header("mcp-session-id"), Some("session-of-a-1"));
    assert_eq!(
        (call.header("mcp-method"), call.header("mcp-name")),
        (None, None)
    );
}

#[tokio::test]
async fn results_gain_a_type_and_cache_hints() {
    let (_fixture, client) = connect().await;
    let result = client
        .result("tools/call", json!({ "name": "a__work" }))
        .await;
    assert_has(&result, json!({ "resultType": "complete", "ttlMs": null }));
    for (method, params) in [
        ("tools/list", json!({})),
        ("resources/read", json!({ "uri": "ui://a/page" })),
    ] {
        assert_has(
            &client.result(method, params).await,
            json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        );
    }
}

#[tokio::test]
async fn asking_the_user_and_tasks_are_not_declared_to_the_member() {
    let (fixture, client) = connect().await;
    let capabilities = json!({ "elicitation": {}, "sampling": {}, "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {}, "example.com/other": {} } });
    client
        .result(
            "tools/call",
            json!({ "name": "a__work", "_meta": { CAPABILITIES: capabilities } }),
        )
        .await;
    assert_eq!(
        fixture.a.last("initialize").json()["params"]["capabilities"],
        json!({ "extensions": { "example.com/other": {} } })
    );

    client.tools().await;
    let discovered = client.result("server/discover", json!({})).await;
    assert!(
        !discovered["capabilities"].to_string().contains("tasks"),
        "{discovered}"
    );
}

#[tokio::test]
async fn the_members_ping_is_answered_and_its_other_requests_are_declined() {
    let (fixture, client) = connect().await;
    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    at_a.send(json!({ "id": 7, "method": "ping" }));
    at_a.send(json!({ "id": 8, "method": "roots/list" }));
    at_a.answer("done");
    assert_eq!(call.result_text().await, "done");
    let replies = fixture.a.received("reply");
    assert_has(&replies[0].json(), json!({ "id": 7, "result": {} }));
    assert_eq!(replies[1].json()["error"]["code"], -32601);
}

#[tokio::test]
async fn a_subscription_becomes_get_and_subscribe() {
    let (fixture, client) = connect().await;
    let filter = json!({ "notifications": { "resourceSubscriptions": ["ui://a/page"] } });
    let mut stream = Messages::of(client.request(LISTEN, filter.clone())).await;
    assert_has(&stream.until(ACKNOWLEDGED).await["params"], filter);
    assert_eq!(
        fixture.a.last("resources/subscribe").json()["params"]["uri"],
        "ui://a/page"
    );
    let from_a = fixture.a.stream("GET").await;
    from_a.notify(UPDATED, json!({ "uri": "ui://a/other" }));
    from_a.notify(UPDATED, json!({ "uri": "ui://a/page" }));
    assert_eq!(
        stream.next().await.unwrap()["params"],
        json!({ "uri": "ui://a/page", "_meta": { SUBSCRIPTION_ID: 1 } })
    );
    drop(stream);
    from_a.until_closed().await;
}

#[tokio::test]
async fn logging_passes_only_if_the_request_has_a_level() {
    let (fixture, client) = connect().await;
    for (meta, expected) in [
        (json!({}), vec![]),
        (json!({ LOG_LEVEL: "warning" }), vec!["error"]),
    ] {
        let mut call =
            Messages::of(client.request("tools/call", json!({ "name": "a__wait", "_meta": meta })))
                .await;
        let at_a = fixture.a.stream("tools/call").await;
        for level in ["info", "error"] {
            at_a.notify(
                "notifications/message",
                json!({ "level": level, "data": "text" }),
            );
        }
        at_a.answer("done");
        for level in expected {
            assert_eq!(call.next().await.unwrap()["params"]["level"], level);
        }
        assert_eq!(call.result_text().await, "done");
    }
}

#[tokio::test]
async fn progress_passes_and_hanging_up_becomes_a_cancellation() {
    let (fixture, client) = connect().await;
    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    let request = at_a.request.json();
    at_a.notify(
        "notifications/progress",
        json!({ "progressToken": request["params"]["_meta"]["progressToken"], "progress": 1 }),
    );
    assert_eq!(
        call.next().await.unwrap()["params"]["progressToken"],
        "mine"
    );
    drop(call);
    assert_eq!(
        fixture.a.wait_for(CANCELLED).await.json()["params"]["requestId"],
        request["id"]
    );
}

#[tokio::test]
async fn resource_not_found_gets_the_new_code() {
    let (fixture, client) = connect().await;
    fixture.a.on("resources/read", |received| {
        Some(error_response(received, 200, -32002))
    });
    let answer = client
        .request("resources/read", json!({ "uri": "ui://a/gone" }))
        .fetch()
        .await
        .json();
    assert_eq!(
        (&answer["id"], &answer["error"]["code"]),
        (&json!(1), &json!(-32602))
    );
}
