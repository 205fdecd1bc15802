//! One session, served by two replicas on Redis, or across a restart.

use reqwest::Method;

use super::*;

on_both_stores!(a_session_outlives_a_crash);

/// One client, as it calls the first gateway and as it calls the second.
struct Replicas {
    fixture: Fixture,
    _second: GatewayProcess,
    here: Client,
    there: Client,
}

impl Replicas {
    async fn start(members: Revision) -> Self {
        let fixture = Setup::new(members).await.start_on(Store::Redis).await;
        let second = fixture.deployment.replica().await;
        let here = fixture.client(Sessions).await;
        assert_eq!(here.outcome("a__work").await, "a");
        Self {
            there: here.at(&second),
            here,
            fixture,
            _second: second,
        }
    }
}

async fn a_session_outlives_a_crash(store: Store) {
    let mut fixture = Setup::new(Sessions).await.start_on(store).await;
    let client = fixture.client(Sessions).await;
    assert_eq!(client.outcome("a__work").await, "a");
    assert!(!fixture.deployment.stored().await.contains("session-of-a"));
    fixture.deployment.crash().await;
    assert_eq!(
        client
            .at(&fixture.deployment.gateway)
            .outcome("a__work")
            .await,
        "a"
    );
    assert_eq!(fixture.a.received("initialize").len(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reply_reaches_its_call_from_another_replica() {
    let replicas = Replicas::start(Sessions).await;
    let a = &replicas.fixture.a;
    let mut call = replicas.here.start_call("a__wait").await;
    let at_a = a.stream("tools/call").await;
    at_a.send(json!({ "id": 0, "method": "roots/list" }));
    let id = call.until("roots/list").await["id"].take();
    replicas
        .there
        .send(json!({ "id": id, "result": { "roots": [] } }))
        .await;
    assert_eq!(a.last("reply").json()["id"], 0);
    assert_eq!(replicas.there.outcome("a__work").await, "a");
    assert_eq!(a.received("initialize").len(), 1);

    let replicas = Replicas::start(Stateless).await;
    replicas.fixture.a.ask_before_answering();
    let mut call = replicas.here.start_call("a__work").await;
    let id = call.until("elicitation/create").await["id"].take();
    replicas
        .there
        .send(json!({ "id": id, "result": { "action": "accept" } }))
        .await;
    assert_eq!(call.result_text().await, "a");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cancellation_reaches_its_call_from_another_replica() {
    for members in REVISIONS {
        let replicas = Replicas::start(members).await;
        let _call = replicas.here.start_call("a__wait").await;
        let at_a = replicas.fixture.a.stream("tools/call").await;
        replicas.there.cancel("enough").await;
        match members {
            Sessions => assert_eq!(
                replicas.fixture.a.wait_for(CANCELLED).await.json()["params"]["requestId"],
                at_a.request.json()["id"]
            ),
            Stateless => at_a.until_closed().await,
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_log_level_and_a_subscription_hold_in_another_replica() {
    let replicas = Replicas::start(Stateless).await;
    let a = &replicas.fixture.a;
    let mut stream = replicas.here.listen().await;
    let for_lists = a.stream(LISTEN).await;
    replicas
        .there
        .result("logging/setLevel", json!({ "level": "error" }))
        .await;
    replicas
        .there
        .result("resources/subscribe", json!({ "uri": "ui://a/page" }))
        .await;
    for_lists.until_closed().await;
    let from_a = a.stream(LISTEN).await;
    from_a.notify(UPDATED, json!({ "uri": "ui://a/page" }));
    assert_eq!(stream.until(UPDATED).await["params"]["uri"], "ui://a/page");
    assert_eq!(replicas.here.outcome("a__work").await, "a");
    assert_eq!(
        a.last("tools/call").json()["params"]["_meta"][LOG_LEVEL],
        "error"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn delete_ends_the_session_everywhere() {
    let replicas = Replicas::start(Sessions).await;
    let mut stream = replicas.here.listen().await;
    assert_eq!(
        replicas
            .there
            .session()
            .bare(Method::DELETE)
            .fetch()
            .await
            .status,
        200
    );
    assert_eq!(
        replicas.fixture.a.last("DELETE").header("mcp-session-id"),
        Some("session-of-a-1")
    );
    while stream.next().await.is_some() {}
    for client in [&replicas.here, &replicas.there] {
        assert_eq!(client.outcome("a__work").await, "unknown_session");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reply_finds_the_session_that_another_replica_has_just_opened() {
    let replicas = Replicas::start(Sessions).await;
    let a = &replicas.fixture.a;
    assert_eq!(replicas.there.outcome("a__work").await, "a");
    a.forget_sessions(404);
    for (member, tool) in [(a, "a__wait"), (&replicas.fixture.b, "b__wait")] {
        let mut call = replicas.here.start_call(tool).await;
        let at_member = member.stream("tools/call").await;
        at_member.send(json!({ "id": 0, "method": "roots/list" }));
        let id = call.until("roots/list").await["id"].take();
        replicas
            .there
            .send(json!({ "id": id, "result": { "roots": [] } }))
            .await;
        assert_eq!(
            member.last("reply").header("mcp-session-id"),
            at_member.request.header("mcp-session-id")
        );
    }
}
