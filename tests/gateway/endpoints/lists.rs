//! Merging the members' lists and instructions.

use super::*;

#[tokio::test]
async fn tools_past_page_one_are_listed_and_the_cursor_is_left_out() {
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        fixture.a.on("tools/list", |received| {
            Some(
                received.result(match received.json()["params"]["cursor"].as_str() {
                    None => json!({ "tools": [tool("first")], "nextCursor": "2" }),
                    Some("2") => json!({ "tools": [], "nextCursor": "3" }),
                    Some(_) => json!({ "tools": [tool("last")] }),
                }),
            )
        });
        let list = fixture
            .client(client)
            .await
            .result("tools/list", json!({}))
            .await;
        assert_eq!(
            strings_at(&list["tools"], "name"),
            ["a__first", "a__last", "b__work", "b__pay"]
        );
        assert_eq!(list.get("nextCursor"), None);
    }
}

#[tokio::test]
async fn an_empty_or_repeated_cursor_loops_nobody() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.answer_with(
        "tools/list",
        json!({ "tools": [tool("one")], "nextCursor": "" }),
    );
    fixture.b.answer_with(
        "tools/list",
        json!({ "tools": [tool("two")], "nextCursor": "same" }),
    );
    assert_eq!(
        fixture.client(Sessions).await.tools().await,
        ["a__one", "b__two"]
    );
    assert!(fixture.a.received("tools/list").len() <= 2);
    assert_eq!(fixture.b.received("tools/list").len(), 2);
}

#[tokio::test]
async fn pages_that_overlap_list_a_tool_once() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.on("tools/list", |received| {
        Some(
            received.result(match received.json()["params"].get("cursor") {
                None => json!({ "tools": [tool("one"), tool("two")], "nextCursor": "2" }),
                Some(_) => json!({ "tools": [tool("two"), tool("three")] }),
            }),
        )
    });
    let tools = fixture.client(Sessions).await.tools().await;
    assert_eq!(tools, ["a__one", "a__two", "a__three", "b__work", "b__pay"]);
}

#[tokio::test]
async fn a_skipped_members_error_does_not_go_out_beside_the_merged_result() {
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        fixture.a.on("tools/list", |received| {
            let error = json!({ "id": received.json()["id"], "error": { "code": -32603, "message": "broken" } });
            Some(reply(200, "text/event-stream", sse(error)))
        });
        let response = fixture
            .client(client)
            .await
            .request("tools/list", json!({}))
            .fetch()
            .await;
        let only: Value = serde_json::from_str(&response.body).unwrap();
        assert_eq!(only["id"], 1);
        assert_eq!(only.get("error"), None);
        assert_eq!(strings_at(&only["result"]["tools"], "name"), TOOLS_OF_B);
    }
}

#[tokio::test]
async fn read_only_hint_false_and_all_other_bytes_of_an_entry_are_kept() {
    const REST: &str = r#", "annotations":{ "readOnlyHint":false },"x":[1.0,1e2,"\u00e9",null],"inputSchema":{"type":"object"}}"#;
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        fixture.a.on("tools/list", |received| {
            let id = &received.json()["id"];
            let body = format!(
                r#"{{"jsonrpc":"2.0","id":{id},"result":{{"tools":[{{"name":"work"{REST}]}}}}"#
            );
            Some(reply(200, "application/json", body))
        });
        let response = fixture
            .client(client)
            .await
            .request("tools/list", json!({}))
            .fetch()
            .await;
        assert_says(&response.body, &[&format!(r#"{{"name":"a__work"{REST}"#)]);
    }
}

#[tokio::test]
async fn a_merged_list_is_private_and_has_the_shortest_lifetime() {
    let fixture = Fixture::start(Stateless).await;
    for (member, ttl) in [(&fixture.a, 9000), (&fixture.b, 4000)] {
        member.answer_with(
            "tools/list",
            json!({ "tools": [], "ttlMs": ttl, "cacheScope": "public" }),
        );
    }
    let client = fixture.client(Stateless).await;
    assert_has(
        &client.result("tools/list", json!({})).await,
        json!({ "ttlMs": 4000, "cacheScope": "private" }),
    );
    fixture.b.set_down(true);
    assert_has(
        &client.result("tools/list", json!({})).await,
        json!({ "ttlMs": 0 }),
    );
}

#[tokio::test]
async fn instructions_are_joined_under_the_prefixes() {
    let fixture = Setup::new(Sessions)
        .await
        .endpoint(json!({ "servers": { "a": "first", "b": "second" } }))
        .start()
        .await;
    let client = fixture.client(Stateless).await;
    // A handshake waits only briefly for members that are not connected yet.
    client.tools().await;
    let text = string_of(&client.result("server/discover", json!({})).await["instructions"]);
    let (first, second) = text.split_once("# second").unwrap();
    assert_says(first, &["# first", "`first__`", "Instructions of a."]);
    assert_says(second, &["`second__`", "Instructions of b."]);
}

#[tokio::test]
async fn a_merged_subscription_is_acknowledged_once_and_each_member_gets_its_own_uris() {
    let fixture = Fixture::start(Stateless).await;
    let uris = json!(["ui://a/page", "ui://b/page"]);
    let filter = json!({ "notifications": { "resourceSubscriptions": uris } });
    let mut stream = Messages::of(fixture.client(Stateless).await.request(LISTEN, filter)).await;
    assert_eq!(
        stream.until(ACKNOWLEDGED).await["params"]["notifications"]["resourceSubscriptions"],
        uris
    );
    for (member, uri) in [(&fixture.a, "ui://a/page"), (&fixture.b, "ui://b/page")] {
        let own = member.stream(LISTEN).await;
        assert_eq!(
            own.request.json()["params"]["notifications"]["resourceSubscriptions"],
            json!([uri])
        );
        own.notify(UPDATED, json!({ "uri": uri }));
        assert_has(
            &stream.next().await.unwrap(),
            json!({ "method": UPDATED, "params": { "uri": uri, "_meta": { SUBSCRIPTION_ID: 1 } } }),
        );
    }
}

#[tokio::test]
async fn a_list_that_an_outage_cut_short_is_not_cached_and_is_announced_once_it_is_whole() {
    let fixture = Fixture::start(Stateless).await;
    fixture
        .b
        .answer_with("tools/list", json!({ "tools": [], "ttlMs": 9000 }));
    fixture.a.on("tools/list", |received| {
        Some(match received.json()["params"].get("cursor") {
            None => received
                .result(json!({ "tools": [tool("work")], "nextCursor": "2", "ttlMs": 9000 })),
            Some(_) => reply(503, "text/plain", ""),
        })
    });
    let client = fixture.client(Stateless).await;
    let list = client.result("tools/list", json!({})).await;
    assert_eq!(strings_at(&list["tools"], "name"), ["a__work"]);
    assert_eq!(list["ttlMs"], 0);

    let mut stream = client.listen().await;
    fixture.a.clear_overrides();
    stream.until(TOOLS_CHANGED).await;
    assert_eq!(client.tools().await, ["a__work", "a__pay"]);
}
