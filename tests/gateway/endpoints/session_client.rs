//! Translating between a client with a session and a stateless member.

use super::*;

async fn connect() -> (Fixture, Client) {
    let fixture = Fixture::start(Stateless).await;
    let client = fixture.client(Sessions).await;
    (fixture, client)
}

#[tokio::test]
async fn opening_is_kept_in_the_session_id_and_added_to_every_meta() {
    let (mut fixture, client) = connect().await;
    fixture.deployment.crash().await;
    let client = client.at(&fixture.deployment.gateway);
    assert_eq!(client.outcome("a__work").await, "a");
    client.tools().await;
    for method in ["tools/call", "tools/list"] {
        let expected = json!({
            CAPABILITIES: { "elicitation": {} },
            "io.modelcontextprotocol/clientInfo": { "name": "tester", "version": "1" },
            "io.modelcontextprotocol/protocolVersion": MODERN,
        });
        assert_has(&fixture.a.last(method).json()["params"]["_meta"], expected);
    }
}

#[tokio::test]
async fn headers_mirror_the_method_the_name_and_the_marked_arguments() {
    let (fixture, client) = connect().await;
    let properties = json!({ "region": { "type": "string", "x-mcp-header": "Region" } });
    fixture.a.set_tools(json!([tool_definition(
        "work",
        json!({ "properties": properties })
    )]));
    assert_eq!(
        client
            .call("a__work", json!({ "region": "west" }))
            .await
            .reason(),
        "ok"
    );
    let call = fixture.a.last("tools/call");
    for (name, value) in [
        ("mcp-method", "tools/call"),
        ("mcp-name", "work"),
        ("mcp-param-region", "west"),
    ] {
        assert_eq!(call.header(name), Some(value));
    }
    assert_eq!(call.header("mcp-session-id"), None);
}

#[tokio::test]
async fn results_lose_their_type_and_hints_and_structured_content_is_an_object() {
    let (fixture, client) = connect().await;
    fixture.a.answer_with("tools/call", json!({ "resultType": "complete", "content": [], "structuredContent": [1], "ttlMs": 5, "cacheScope": "public" }));
    let result = client
        .result("tools/call", json!({ "name": "a__work" }))
        .await;
    assert_eq!(
        result,
        json!({ "content": [], "structuredContent": { "result": [1] } })
    );
    let list = client.result("tools/list", json!({})).await;
    assert_has(
        &list,
        json!({ "resultType": null, "ttlMs": null, "cacheScope": null }),
    );
}

#[tokio::test]
async fn asking_the_user_becomes_a_request_on_the_stream_and_a_retry() {
    let (fixture, client) = connect().await;
    fixture.a.ask_before_answering();
    let mut call = client.start_call("a__work").await;
    let question = call.until("elicitation/create").await;
    assert_eq!(question["params"]["message"], "Go on?");
    client
        .send(json!({ "id": question["id"], "result": { "action": "accept" } }))
        .await;
    assert_eq!(call.result_text().await, "a");

    let calls = fixture.a.received("tools/call");
    assert_ne!(calls[0].json()["id"], calls[1].json()["id"]);
    assert_has(
        &calls[1].json()["params"],
        json!({ "requestState": "kept", "inputResponses": { "consent": { "action": "accept" } } }),
    );
}

#[tokio::test]
async fn the_rounds_of_asking_are_bounded() {
    let (fixture, client) = connect().await;
    fixture.a.answer_with("tools/call", input_required());
    let mut call = client.start_call("a__work").await;
    let mut rounds = 0;
    let last = loop {
        let message = call.next().await.unwrap();
        if message["method"].is_null() {
            break message;
        }
        rounds += 1;
        client
            .send(json!({ "id": message["id"], "result": { "action": "accept" } }))
            .await;
    };
    assert_eq!(rounds, 32);
    assert_says(&last.to_string(), &["upstream_unavailable"]);
}

#[tokio::test]
async fn get_and_subscribe_become_a_subscription() {
    let (fixture, client) = connect().await;
    let mut stream = client.listen().await;
    let for_lists = fixture.a.stream(LISTEN).await;
    client
        .result("resources/subscribe", json!({ "uri": "ui://a/page" }))
        .await;
    for_lists.until_closed().await;
    let from_a = fixture.a.stream(LISTEN).await;
    let request = from_a.request.json();
    assert_eq!(
        request["params"]["notifications"]["resourceSubscriptions"],
        json!(["ui://a/page"])
    );
    from_a.notify(
        UPDATED,
        json!({ "uri": "ui://a/page", "_meta": { SUBSCRIPTION_ID: request["id"] } }),
    );
    assert_eq!(
        stream.until(UPDATED).await["params"]["_meta"].get(SUBSCRIPTION_ID),
        None
    );

    client
        .result("resources/unsubscribe", json!({ "uri": "ui://a/page" }))
        .await;
    from_a.until_closed().await;
}

#[tokio::test]
async fn logging_and_ping_are_answered_and_the_level_is_stamped_on_later_requests() {
    let (fixture, client) = connect().await;
    client.outcome("a__work").await;
    assert_eq!(
        fixture.a.last("tools/call").json()["params"]["_meta"].get(LOG_LEVEL),
        None
    );
    assert_eq!(client.result("ping", json!({})).await, json!({}));
    assert_eq!(
        client
            .result("logging/setLevel", json!({ "level": "debug" }))
            .await,
        json!({})
    );

    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    assert_eq!(at_a.request.json()["params"]["_meta"][LOG_LEVEL], "debug");
    at_a.notify(
        "notifications/message",
        json!({ "level": "debug", "data": "text" }),
    );
    assert_eq!(call.next().await.unwrap()["params"]["data"], "text");
    assert!(
        fixture.a.received("ping").is_empty() && fixture.a.received("logging/setLevel").is_empty()
    );
}

#[tokio::test]
async fn a_cancellation_closes_the_members_stream() {
    let (fixture, client) = connect().await;
    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    client.cancel("enough").await;
    at_a.until_closed().await;
    assert_eq!(call.next().await, None);
}

#[tokio::test]
async fn resource_not_found_gets_the_old_code() {
    let (fixture, client) = connect().await;
    fixture.a.on("resources/read", |received| {
        Some(error_response(received, 400, -32602))
    });
    let response = client
        .request("resources/read", json!({ "uri": "ui://a/gone" }))
        .fetch()
        .await;
    assert_eq!(
        (response.status, &response.json()["error"]["code"]),
        (200, &json!(-32002))
    );
}

#[tokio::test]
async fn tasks_are_not_offered() {
    let (fixture, client) = connect().await;
    fixture.a.set_tools(json!([merged(
        tool("work"),
        &json!({ "execution": { "taskSupport": "optional" } })
    )]));
    assert_eq!(
        client.result("tools/list", json!({})).await["tools"][0].get("execution"),
        None
    );
    client
        .result("tools/call", json!({ "name": "a__work", "task": {} }))
        .await;
    assert_eq!(
        fixture.a.last("tools/call").json()["params"].get("task"),
        None
    );
    let answer = client.agent.initialize(LEGACY).fetch().await.json();
    assert_eq!(answer["result"]["capabilities"].get("tasks"), None);
}
