//! Nothing crosses from one member to another, or from one caller to another.

use reqwest::Method;

use super::*;

fn elicitation(id: Value) -> Value {
    json!({ "id": id, "method": "elicitation/create", "params": { "message": "Go on?", "_meta": { "progressToken": 0 } } })
}

#[tokio::test]
async fn no_member_sees_anothers_credential_or_session() {
    for (revision, members) in PAIRS {
        let setup = Setup::new(members).await;
        setup.env.write("a.token", "synthetic-secret-of-a");
        let fixture = setup
            .server(
                "a",
                json!({ "credential": { "header": { "file": "a.token" } } }),
            )
            .start()
            .await;
        let client = fixture.client(revision).await;
        client.tools().await;
        assert_eq!(client.outcome("a__work").await, "a");
        let response = client.call("b__work", json!({})).await;
        assert!(!format!("{response:?}").contains("session-of"));

        assert_says(
            fixture
                .a
                .last("tools/call")
                .header("authorization")
                .unwrap(),
            &["synthetic-secret-of-a"],
        );
        assert_has(
            &fixture.b.last("tools/call").claims(),
            json!({ "aud": fixture.b.url(), "sub": "user-1" }),
        );
        for (member, other) in [(&fixture.a, "of-b"), (&fixture.b, "of-a")] {
            let seen = member.received_text();
            assert!(
                !seen.contains(other) && !seen.contains(&client.agent.token),
                "{seen}"
            );
            assert!(
                revision == Stateless || !seen.contains(&client.session().id),
                "{seen}"
            );
        }
    }
}

#[tokio::test]
async fn two_members_both_send_a_request_with_id_0() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    let mut stream = client.listen().await;
    let from_a = fixture.a.stream("GET").await;
    let from_b = fixture.b.stream("GET").await;
    let mut ids = Vec::new();
    for (member, from, id) in [
        (&fixture.a, &from_a, json!(0)),
        (&fixture.b, &from_b, json!(0)),
        (&fixture.b, &from_b, json!("0")),
    ] {
        from.send(elicitation(id.clone()));
        let request = stream.until("elicitation/create").await;
        assert!(!ids.contains(&request["id"]));
        ids.push(request["id"].clone());

        let token = &request["params"]["_meta"]["progressToken"];
        client.send(json!({ "method": "notifications/progress", "params": { "progressToken": token, "progress": 1 } })).await;
        assert_eq!(
            member.last("notifications/progress").json()["params"]["progressToken"],
            0
        );
        client
            .send(json!({ "id": request["id"], "result": { "action": "accept" } }))
            .await;
        assert_eq!(member.last("reply").json()["id"], id);
    }
    for kind in ["reply", "notifications/progress"] {
        assert_eq!(
            (
                fixture.a.received(kind).len(),
                fixture.b.received(kind).len()
            ),
            (1, 2)
        );
    }

    from_a.notify(CANCELLED, json!({ "requestId": 0 }));
    assert_eq!(stream.until(CANCELLED).await["params"]["requestId"], ids[0]);
    from_b.notify(CANCELLED, json!({ "requestId": ids[0] }));
    assert_ne!(stream.until(CANCELLED).await["params"]["requestId"], ids[0]);
}

#[tokio::test]
async fn no_member_can_answer_for_another() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    let mut stream = client.listen().await;
    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    let from_b = fixture.b.stream("GET").await;
    for id in [json!(1), at_a.request.json()["id"].clone()] {
        from_b.send(json!({ "id": id, "result": text_result("from b") }));
    }
    from_b.notify(TOOLS_CHANGED, json!({}));
    assert_eq!(stream.next().await.unwrap()["method"], TOOLS_CHANGED);
    at_a.answer("from a");
    assert_eq!(call.result_text().await, "from a");
}

#[tokio::test]
async fn a_cancellation_reaches_only_the_member_of_the_callers_own_call() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    client.tools().await;
    let _call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    fixture
        .other_client(Sessions)
        .await
        .cancel("of another caller")
        .await;
    fixture
        .client(Sessions)
        .await
        .cancel("of another session")
        .await;
    client.cancel("mine").await;
    let cancellation = fixture.a.wait_for(CANCELLED).await.json();
    assert_eq!(
        cancellation["params"],
        json!({ "requestId": at_a.request.json()["id"], "reason": "mine" })
    );
    assert_eq!(
        (
            fixture.a.received(CANCELLED).len(),
            fixture.b.received(CANCELLED).len()
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_caller_cannot_use_anothers_session_or_reply_for_it() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    let stranger = client.with_agent(fixture.agent("user-2"));
    assert_eq!(stranger.outcome("a__work").await, "unknown_session");
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(stranger.session().bare(method).fetch().await.status, 404);
    }

    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    at_a.send(elicitation(json!(0)));
    let id = call.until("elicitation/create").await["id"].take();
    let other = fixture.other_client(Sessions).await;
    assert_eq!(other.outcome("a__work").await, "a");
    for id in [id, json!(0)] {
        other
            .send(json!({ "id": id, "result": { "action": "accept" } }))
            .await;
    }
    assert!(fixture.a.received("reply").is_empty());
}

#[tokio::test]
async fn a_task_leads_to_its_own_member_and_only_for_its_caller() {
    for revision in REVISIONS {
        let fixture = Fixture::start(revision).await;
        let client = fixture.client(revision).await;
        let (created, pointer) = match revision {
            Sessions => (json!({ "task": { "taskId": "0" } }), "/task/taskId"),
            Stateless => (json!({ "resultType": "task", "taskId": "0" }), "/taskId"),
        };
        for (member, name) in [(&fixture.a, "a__work"), (&fixture.b, "b__work")] {
            member.answer_with("tools/call", created.clone());
            let result = client
                .result("tools/call", json!({ "name": name, "task": {} }))
                .await;
            let task = json!({ "taskId": result.pointer(pointer).unwrap() });
            client.result("tasks/get", task.clone()).await;
            assert_eq!(member.last("tasks/get").json()["params"]["taskId"], "0");
            let stolen = fixture
                .other_client(revision)
                .await
                .request("tasks/get", task)
                .fetch()
                .await;
            assert_eq!(stolen.reason(), "unknown_task");
            assert_eq!(member.received("tasks/get").len(), 1);
        }
    }
}
