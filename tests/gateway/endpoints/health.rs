//! Members that are down, hung or back, and those that come and go in a reload.

use super::*;

#[tokio::test]
async fn one_dead_server_removes_only_its_own_tools() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/mcp", closed.local_addr().unwrap());
    for (client, members) in PAIRS {
        let fixture = Setup::new(members)
            .await
            .server("a", json!({ "url": url }))
            .start()
            .await;
        let client = fixture.client(client).await;
        assert_eq!(client.tools().await, TOOLS_OF_B);
        assert_eq!(client.outcome("a__work").await, "upstream_unavailable");
        assert_eq!(client.outcome("b__work").await, "b");
        let line = fixture
            .deployment
            .gateway
            .wait_for_log("left out of an endpoint's list")
            .await;
        assert_says(&line, &[r#""server":"a""#]);

        fixture.b.set_down(true);
        let list = client.request("tools/list", json!({})).fetch().await;
        assert_eq!(
            list.reason(),
            "upstream_unavailable",
            "all members down is no empty list"
        );
    }
}

#[tokio::test]
async fn one_slow_server_delays_no_handshake_and_no_other_member() {
    for revision in REVISIONS {
        let fixture = Setup::new(revision)
            .await
            .endpoint(json!({ "list_timeout": "3s" }))
            .start()
            .await;
        fixture.a.set_hung(true);
        let client = fixture.client(revision).await;
        if revision == Stateless {
            client.result("server/discover", json!({})).await;
        }
        assert_eq!(client.outcome("b__work").await, "b");
        assert_eq!(client.tools().await, TOOLS_OF_B);

        let mut stream = client.listen().await;
        fixture.a.set_hung(false);
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.tools().await, ALL_TOOLS);
    }
}

#[tokio::test]
async fn a_recovered_server_appears_and_clients_are_told() {
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        fixture.a.set_down(true);
        let client = fixture.client(client).await;
        assert_eq!(client.tools().await, TOOLS_OF_B);
        let mut stream = client.listen().await;
        fixture.a.set_down(false);
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.tools().await, ALL_TOOLS);
    }
}

#[tokio::test]
async fn list_changed_is_advertised_though_no_member_has_it() {
    let fixture = Fixture::start(Sessions).await;
    let agent = fixture.agent("user-1");
    for request in [
        agent.initialize(LEGACY),
        agent.modern("server/discover", json!({})),
    ] {
        let answer = request.fetch().await.json();
        for list in ["tools", "prompts", "resources"] {
            assert_eq!(
                answer["result"]["capabilities"][list]["listChanged"], true,
                "{answer}"
            );
        }
    }
}

#[tokio::test]
async fn a_members_own_list_changed_reaches_the_client_though_its_stream_ends_with_it() {
    for (revision, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        let mut stream = fixture.client(revision).await.listen().await;
        fixture
            .b
            .notifications()
            .await
            .notify(TOOLS_CHANGED, json!({}));
        let changed = stream.until(TOOLS_CHANGED).await;
        let expected_id = if revision == Stateless {
            json!(1)
        } else {
            Value::Null
        };
        assert_eq!(changed["params"]["_meta"][SUBSCRIPTION_ID], expected_id);
    }
}

#[tokio::test]
async fn a_405_to_get_is_remembered_and_causes_no_retries() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.on("GET", |_| Some(reply(405, "text/plain", "")));
    let _first = fixture.client(Sessions).await.listen().await;
    fixture.a.wait_for("GET").await;
    // The gateway opens b's stream again after each end, with the delays that a retry at `a` would have.
    for _ in 0..3 {
        fixture.b.stream("GET").await;
    }
    let _second = fixture.other_client(Sessions).await.listen().await;
    for _ in 0..2 {
        fixture.b.stream("GET").await;
    }
    assert_eq!(fixture.a.received("GET").len(), 1);
}

#[tokio::test]
async fn members_come_and_go_while_a_session_and_its_stream_go_on() {
    for (client, members) in PAIRS {
        let mut fixture = Setup::new(members)
            .await
            .endpoint(json!({ "servers": ["b"] }))
            .start()
            .await;
        let client = fixture.client(client).await;
        let mut stream = client.listen().await;
        let mut call = client.start_call("b__wait").await;
        let handshakes = fixture.b.received("initialize").len();
        assert_eq!(client.outcome("a__work").await, "policy_denied");

        fixture.set_members(json!(["a", "b"])).await;
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.tools().await, ALL_TOOLS);
        let from_a = fixture.a.notifications().await;

        fixture.set_members(json!(["b"])).await;
        stream.until(TOOLS_CHANGED).await;
        from_a.until_closed().await;
        assert_eq!(client.tools().await, TOOLS_OF_B);
        assert_eq!(client.outcome("a__work").await, "policy_denied");

        fixture.b.stream("tools/call").await.answer("still here");
        assert_eq!(call.result_text().await, "still here");
        assert_eq!(fixture.b.received("initialize").len(), handshakes);
    }
}

#[tokio::test]
async fn a_members_new_policy_is_announced() {
    for revision in REVISIONS {
        let fixture = Fixture::start(Sessions).await;
        let client = fixture.client(revision).await;
        let mut stream = client.listen().await;
        let policy = policy_of("a", "  - { name: no-pay, effect: deny, tools: pay }");
        fixture.deployment.env.write("a.yaml", policy);
        fixture.deployment.gateway.reload().await.unwrap();
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.tools().await, ["a__work", "b__work", "b__pay"]);
    }
}

#[tokio::test]
async fn a_failed_handshake_is_not_reported_as_an_error_that_the_member_gave() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.set_down(true);
    let client = fixture.client(Sessions).await;
    let response = client.call("a__work", json!({})).await;
    assert_says(&response.body, &["no usable answer to initialize"]);
}
