//! A member that has forgotten the gateway's session with it.

use super::*;

#[tokio::test]
async fn an_expired_session_is_opened_again_and_the_budget_is_charged_once() {
    for revision in REVISIONS {
        let fixture = Setup::new(Sessions).await.policy("a", DAILY).start().await;
        let client = fixture.client(revision).await;
        assert_eq!(client.outcome("a__work").await, "a");
        for status in [404, 400] {
            fixture.a.forget_sessions(status);
            assert_eq!(
                client
                    .call("a__pay", json!({ "amount": 100 }))
                    .await
                    .reason(),
                "ok"
            );
            fixture.a.forget_sessions(status);
            assert_eq!(client.tools().await, ALL_TOOLS);
        }
        assert_eq!(fixture.a.calls_run(), 3);
        assert_eq!(fixture.a.received("initialize").len(), 5);
        assert_eq!(fixture.deployment.spent().await, ["200"]);
    }
}

#[tokio::test]
async fn an_approval_is_not_lost_to_an_expired_session() {
    let setup = Setup::new(Sessions).await;
    let fixture = setup
        .policy(
            "a",
            &format!("  - {{ name: held, effect: require_approval, tools: pay, {MANAGERS} }}"),
        )
        .start()
        .await;
    let client = fixture.client(Sessions).await;
    let id = pending_approval_id(client.call("a__pay", json!({})).await);
    fixture.deployment.manager().approve(&id).await;
    fixture.a.forget_sessions(404);
    assert_eq!(client.outcome("a__pay").await, "a");
    assert_eq!(client.outcome("a__pay").await, "approval_pending");
    assert_eq!(fixture.a.calls_run(), 1);
}

#[tokio::test]
async fn a_call_that_ran_and_got_404_is_not_repeated() {
    for revision in REVISIONS {
        let fixture = Fixture::start(Sessions).await;
        let client = fixture.client(revision).await;
        for (index, status) in [404, 400].into_iter().enumerate() {
            fixture.a.on("tools/call", move |_| {
                Some(reply(status, "text/plain", "no such record"))
            });
            let response = client.call("a__work", json!({})).await;
            assert_eq!(response.reason(), "upstream_unavailable");
            assert_ne!(
                response.status, 404,
                "the client would give up its own session"
            );
            assert_eq!(fixture.a.calls_run(), index + 1);
        }
        assert_eq!(fixture.a.received("initialize").len(), 1);
    }
}

#[tokio::test]
async fn a_new_session_gets_the_log_level_and_the_subscriptions_again() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    client
        .result("logging/setLevel", json!({ "level": "error" }))
        .await;
    client
        .result("resources/subscribe", json!({ "uri": "ui://a/page" }))
        .await;
    let mut stream = client.listen().await;
    let first = fixture.a.stream("GET").await;
    fixture.a.forget_sessions(404);
    drop(first);

    let second = fixture.a.stream("GET").await;
    for method in ["logging/setLevel", "resources/subscribe"] {
        assert_eq!(
            fixture.a.last(method).header("mcp-session-id"),
            Some("session-of-a-2")
        );
    }
    second.notify(UPDATED, json!({ "uri": "ui://a/page" }));
    assert_eq!(stream.until(UPDATED).await["params"]["uri"], "ui://a/page");
}

#[tokio::test]
async fn a_reply_to_a_question_of_the_old_session_does_not_reach_the_new_one() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    let mut questions = Vec::new();
    for _ in 0..2 {
        fixture.a.forget_sessions(404);
        let mut call = client.start_call("a__wait").await;
        let at_a = fixture.a.stream("tools/call").await;
        at_a.send(
            json!({ "id": 0, "method": "elicitation/create", "params": { "message": "Go on?" } }),
        );
        questions.push((
            call.until("elicitation/create").await["id"].take(),
            call,
            at_a,
        ));
    }
    for ((id, ..), action) in questions.iter().zip(["accept", "decline"]) {
        client
            .send(json!({ "id": id, "result": { "action": action } }))
            .await;
    }
    assert_eq!(fixture.a.received("reply").len(), 1);
    assert_eq!(
        fixture.a.last("reply").json()["result"]["action"],
        "decline"
    );
}
