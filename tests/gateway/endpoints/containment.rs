//! What one caller or one member does wrong must cost the others nothing.

use futures_util::future::join_all;

use super::*;

const INVALID_PARAMS: i64 = -32602;

/// The scripted members reject a request that has these capabilities.
fn bad_capabilities() -> Value {
    json!({ "experimental": "malformed" })
}

fn reject_bad_capabilities(member: &Member, method: &'static str) {
    member.on(method, |received| {
        let is_bad = received.json().to_string().contains("malformed");
        is_bad.then(|| error_response(received, 400, INVALID_PARAMS))
    });
}

#[tokio::test]
async fn one_callers_rejected_handshake_does_not_end_the_others_sessions() {
    let fixture = Fixture::start(Sessions).await;
    let both = json!({ "supportedVersions": [MODERN, LEGACY], "capabilities": {} });
    fixture.a.answer_with("server/discover", both);
    reject_bad_capabilities(&fixture.a, "initialize");
    let client = fixture.client(Sessions).await;
    assert_eq!(client.outcome("a__work").await, "a");

    let agent = fixture.agent("user-2");
    let params = json!({ "protocolVersion": LEGACY, "capabilities": bad_capabilities(), "clientInfo": { "name": "tester", "version": "1" } });
    let response = agent.legacy("initialize", params).fetch().await;
    let session = Session::from(&agent, &response);
    let list = session.request("tools/list", json!({})).fetch().await;
    assert_eq!(list.reason(), "ok");
    assert!(fixture.a.received("tools/list").is_empty());

    assert_eq!(client.outcome("a__work").await, "a");
    let call = fixture.a.last("tools/call");
    assert_eq!(call.header("mcp-session-id"), Some("session-of-a-1"));
}

#[tokio::test]
async fn one_callers_capabilities_do_not_downgrade_a_member_for_the_others() {
    let fixture = Fixture::start(Stateless).await;
    reject_bad_capabilities(&fixture.a, "server/discover");
    let params = json!({ "name": "a__work", "_meta": { CAPABILITIES: bad_capabilities() } });
    let other = fixture.other_client(Stateless).await;
    other.request("tools/call", params).fetch().await;
    assert_says(&fixture.a.received_text(), &["malformed"]);

    let client = fixture.client(Stateless).await;
    assert_eq!(client.outcome("a__work").await, "a");
    assert!(fixture.a.received("initialize").is_empty());
}

#[tokio::test]
async fn one_callers_rejected_subscription_does_not_silence_a_member_for_the_others() {
    let fixture = Fixture::start(Stateless).await;
    fixture.a.on(LISTEN, |received| {
        Some(error_response(received, 400, INVALID_PARAMS))
    });
    let _rejected = fixture.other_client(Stateless).await.listen().await;
    fixture.a.wait_for(LISTEN).await;
    // By the time b's stream has been opened again, the gateway has seen a's rejection.
    for _ in 0..2 {
        fixture.b.notifications().await;
    }
    fixture.a.clear_overrides();
    let mut stream = fixture.client(Stateless).await.listen().await;
    let first = fixture.a.notifications().await;
    let second = fixture.a.notifications().await;
    for from_a in [&first, &second] {
        from_a.notify(TOOLS_CHANGED, json!({}));
    }
    stream.until(TOOLS_CHANGED).await;
}

#[tokio::test]
async fn rejected_calls_do_not_each_make_the_gateway_ask_for_the_revision_again() {
    let fixture = Fixture::start(Stateless).await;
    fixture.a.on("tools/call", |received| {
        Some(error_response(received, 400, -32020))
    });
    let client = fixture.client(Stateless).await;
    for _ in 0..10 {
        client.call("a__work", json!({})).await;
    }
    assert_eq!(fixture.a.calls_run(), 10);
    assert!(fixture.a.received("server/discover").len() < 5);
}

#[tokio::test]
async fn a_members_flood_of_list_changed_is_thinned_and_its_last_one_is_told() {
    let fixture = Fixture::start(Sessions).await;
    let mut stream = fixture.client(Sessions).await.listen().await;
    let from_a = fixture.a.notifications().await;
    for _ in 0..200 {
        from_a.notify(TOOLS_CHANGED, json!({}));
    }
    from_a.notify(
        "notifications/message",
        json!({ "level": "info", "data": "last" }),
    );
    let mut count = 0;
    while stream.next().await.unwrap()["method"] == TOOLS_CHANGED {
        count += 1;
    }
    assert!((1..50).contains(&count), "{count}");

    from_a.notify(TOOLS_CHANGED, json!({}));
    stream.until(TOOLS_CHANGED).await;
}

#[tokio::test]
async fn a_get_that_fails_at_a_member_that_is_well_changes_no_list() {
    let fixture = Fixture::start(Sessions).await;
    let mut stream = fixture.client(Sessions).await.listen().await;
    let first = fixture.a.notifications().await;
    fixture.a.on("GET", |_| {
        Some(reply(504, "text/plain", "idle for too long"))
    });
    drop(first);
    eventually("a second GET", async || {
        (fixture.a.received("GET").len() > 1).then_some(())
    })
    .await;
    fixture.a.clear_overrides();
    let again = fixture.a.notifications().await;
    again.notify(
        "notifications/message",
        json!({ "level": "info", "data": "back" }),
    );
    assert_eq!(
        stream.next().await.unwrap()["method"],
        "notifications/message"
    );
}

#[tokio::test]
async fn a_tool_that_clients_would_reject_does_not_spoil_the_other_members_list() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.set_tools(json!([
        { "name": "bare" },
        { "name": "untyped", "inputSchema": {} },
        tool("work"),
    ]));
    assert_eq!(
        fixture.client(Sessions).await.tools().await,
        ["a__work", "b__work", "b__pay"]
    );
}

#[tokio::test]
async fn subscriptions_that_come_together_keep_to_the_sessions_limit() {
    const URI_BYTES: usize = 2048;
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    assert_eq!(client.outcome("a__work").await, "a");
    fixture.a.set_hung(true);
    let requests = (0..40).map(|number| {
        let uri = format!("{:x<URI_BYTES$}", format!("ui://a/{number}"));
        spawn_request(client.request("resources/subscribe", json!({ "uri": uri })))
    });
    let requests: Vec<_> = requests.collect();
    eventually("all the subscriptions", async || {
        (fixture.a.received("resources/subscribe").len() == 40).then_some(())
    })
    .await;
    fixture.a.set_hung(false);
    let responses = join_all(requests).await.into_iter().map(Result::unwrap);
    let accepted = responses.filter(|response| response.reason() == "ok");
    assert_eq!(accepted.count(), (64 << 10) / URI_BYTES);
}
