//! Which member a name or a URI leads to.

use super::*;

#[tokio::test]
async fn prompts_and_completions_go_to_their_member_under_its_own_name() {
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        let client = fixture.client(client).await;
        let list = client.result("prompts/list", json!({})).await;
        assert_eq!(
            strings_at(&list["prompts"], "name"),
            ["a__greet", "b__greet"]
        );
        assert_eq!(
            client
                .result("prompts/get", json!({ "name": "b__greet" }))
                .await["description"],
            "b"
        );
        assert_eq!(
            fixture.b.last("prompts/get").json()["params"]["name"],
            "greet"
        );
        for (reference, member) in [
            (json!({ "type": "ref/prompt", "name": "a__greet" }), "a"),
            (
                json!({ "type": "ref/resource", "uri": "ui://b/{page}" }),
                "b",
            ),
        ] {
            let params = json!({ "ref": reference, "argument": { "name": "page", "value": "" } });
            assert_eq!(
                client.result("completion/complete", params).await["completion"]["values"],
                json!([member])
            );
        }
        assert_eq!(
            fixture.a.last("completion/complete").json()["params"]["ref"]["name"],
            "greet"
        );
    }
}

#[tokio::test]
async fn a_name_that_a_prefix_makes_too_long_can_have_an_alias() {
    let long = "x".repeat(63);
    let fixture = Setup::new(Stateless)
        .await
        .endpoint(json!({ "aliases": { "a": { &long: "short" } } }))
        .start()
        .await;
    fixture.a.set_tools(json!([tool(&long)]));
    let client = fixture.client(Stateless).await;
    assert_eq!(client.tools().await, ["short", "b__work", "b__pay"]);
    assert_eq!(client.outcome("short").await, "a");
    let call = fixture.a.last("tools/call");
    assert_eq!(call.json()["params"]["name"], long);
    assert_eq!(call.header("mcp-name"), Some(long.as_str()));
}

#[tokio::test]
async fn of_two_names_that_collide_only_the_ambiguous_one_is_dropped() {
    for revision in REVISIONS {
        let fixture = Setup::new(Sessions)
            .await
            .endpoint(json!({ "servers": { "a": "", "b": "" } }))
            .start()
            .await;
        fixture.a.set_tools(json!([tool("work"), tool("of_a")]));
        fixture.b.set_tools(json!([tool("work"), tool("of_b")]));
        let client = fixture.client(revision).await;
        assert_eq!(
            client.outcome("of_b").await,
            "b",
            "a call needs no list before it"
        );
        assert_eq!(client.tools().await, ["of_a", "of_b"]);
        assert_eq!(client.outcome("work").await, "policy_denied");
        assert_eq!((fixture.a.calls_run(), fixture.b.calls_run()), (0, 1));
    }
}

#[tokio::test]
async fn a_permit_does_not_pass_to_another_server_with_the_same_name() {
    let setup = Setup::new(Sessions)
        .await
        .endpoint(json!({ "servers": { "a": "a", "b": "" } }));
    let fixture = setup
        .policy("a", "  - { name: no-pay, effect: deny, tools: pay }")
        .start()
        .await;
    fixture
        .b
        .set_tools(json!([tool("pay"), tool("a__pay"), tool("a__work")]));
    let client = fixture.client(Sessions).await;
    assert_eq!(client.tools().await, ["a__work", "pay"]);
    assert_eq!(client.outcome("a__pay").await, "policy_denied");
    assert_eq!(client.outcome("a__work").await, "a");
    assert_eq!(fixture.b.calls_run(), 0);
}

#[tokio::test]
async fn uris_are_not_rewritten_and_can_be_read_back() {
    for (client, members) in PAIRS {
        let fixture = Fixture::start(members).await;
        let client = fixture.client(client).await;
        let list = client.result("resources/list", json!({})).await;
        assert_eq!(
            strings_at(&list["resources"], "uri"),
            ["ui://a/page", "ui://b/page"]
        );
        let list = client.result("resources/templates/list", json!({})).await;
        assert_eq!(
            strings_at(&list["resourceTemplates"], "uriTemplate"),
            ["ui://a/{page}", "ui://b/{page}"]
        );
        let read = client
            .result("resources/read", json!({ "uri": "ui://b/page" }))
            .await;
        assert_eq!(
            read["contents"],
            json!([{ "uri": "ui://b/page", "text": "b" }])
        );
        assert!(fixture.a.received("resources/read").is_empty());
    }
}

#[tokio::test]
async fn a_uri_that_two_policies_allow_is_left_out_and_refused() {
    let setup = Setup::new(Sessions).await.policy(
        "a",
        "  - { name: more, effect: allow, resources: 'ui://b/*' }",
    );
    let fixture = setup.start().await;
    let client = fixture.client(Sessions).await;
    let list = client.result("resources/list", json!({})).await;
    assert_eq!(strings_at(&list["resources"], "uri"), ["ui://a/page"]);
    let read = client
        .request("resources/read", json!({ "uri": "ui://b/page" }))
        .fetch()
        .await;
    assert_eq!(read.reason(), "policy_denied");
}

#[tokio::test]
async fn an_mcp_app_calls_its_tool_by_the_bare_name() {
    let fixture = Setup::new(Sessions)
        .await
        .endpoint(json!({ "servers": { "a": "", "b": "b" } }))
        .start()
        .await;
    let client = fixture.client(Stateless).await;
    assert_eq!(client.tools().await, ["work", "pay", "b__work", "b__pay"]);
    assert_eq!(client.outcome("work").await, "a");
    assert_eq!(client.outcome("b__work").await, "b");
}

#[tokio::test]
async fn a_member_that_observes_draws_nothing_that_is_meant_for_another() {
    let setup = Setup::new(Stateless)
        .await
        .endpoint(json!({ "servers": { "a": "", "b": "" } }))
        .server("a", json!({ "mode": "observe" }));
    setup.env.write("a.yaml", "rules: []");
    setup.env.write(
        "b.yaml",
        "rules: [{ name: own, effect: allow, resources: 'ui://b/*' },
          { name: admins, effect: allow, tools: pay, when: { caller.user: { eq: admin } } }]",
    );
    let fixture = setup.start().await;
    let client = fixture.client(Stateless).await;
    assert_eq!(client.tools().await, ["work"]);
    assert_eq!(client.call("work", json!({})).await.reason(), "ok");
    assert_eq!(
        client.call("pay", json!({})).await.reason(),
        "policy_denied"
    );
    assert_eq!(fixture.a.calls_run(), 1);
    for (uri, reason) in [("ui://b/page", "ok"), ("ui://c/page", "policy_denied")] {
        let read = client.request("resources/read", json!({ "uri": uri }));
        assert_eq!(read.fetch().await.reason(), reason);
    }
    assert!(fixture.a.received("resources/read").is_empty());
}
