//! What a caller is told when it uses a server's own name for a tool or a prompt.

use super::*;

const NO_HINT: &str = "No policy rule allows this call for you; do not retry it.";

fn allowing(tools: &str) -> String {
    format!("rules:\n  - {{ name: some, effect: allow, tools: {tools} }}\n")
}

/// Returns the message of a refusal by the policy, without its call id.
async fn refusal_of(client: &Client, tool: &str) -> String {
    let response = client.call(tool, json!({})).await;
    assert_eq!(response.reason(), "policy_denied", "{response:?}");
    let text = response.refusal_text();
    text.split(" (Call id: ").next().unwrap().to_owned()
}

#[tokio::test]
async fn a_name_without_its_prefix_is_told_the_names_that_the_endpoint_shows() {
    let setup = Setup::new(Sessions).await;
    let aliases = json!({ "aliases": { "b": { "work": "labour" } } });
    let fixture = setup.endpoint(aliases).start().await;
    for revision in REVISIONS {
        let client = fixture.client(revision).await;
        let refusal = refusal_of(&client, "work").await;
        assert_says(&refusal, &["tools; did you mean `a__work` or `labour`?"]);
        let prompt = client.request("prompts/get", json!({ "name": "greet" }));
        let refusal = prompt.fetch().await.refusal_text();
        assert_says(
            &refusal,
            &["prompts; did you mean `a__greet` or `b__greet`?"],
        );
    }
    assert_eq!((fixture.a.calls_run(), fixture.b.calls_run()), (0, 0));
}

#[tokio::test]
async fn the_hint_also_comes_where_a_member_without_a_prefix_refuses_the_name() {
    for (client, members) in PAIRS {
        let setup = Setup::new(members).await;
        setup.env.write("a.yaml", allowing("[work]"));
        setup.env.write("b.yaml", allowing("[pay]"));
        let servers = json!({ "servers": { "a": "a", "b": "" } });
        let fixture = setup.endpoint(servers).start().await;
        let client = fixture.client(client).await;
        let hint = ["did you mean `a__work`?"];
        assert_says(&refusal_of(&client, "work").await, &hint);
        // Once the gateway has connected to the member, the refusal takes another path.
        assert_eq!(client.outcome("pay").await, "b");
        assert_says(&refusal_of(&client, "work").await, &hint);
        assert_eq!(refusal_of(&client, "other").await, NO_HINT);
    }
}

#[tokio::test]
async fn a_hint_reveals_nothing_that_the_caller_may_not_see() {
    let setup = Setup::new(Stateless).await;
    setup.env.write(
        "a.yaml",
        allowing("[work], when: { caller.user: { eq: user-2 } }"),
    );
    setup.env.write("b.yaml", allowing("[work, pay]"));
    let fixture = setup
        .server("b", json!({ "dpop": "required" }))
        .start()
        .await;
    let client = fixture.client(Stateless).await;
    for name in ["work", "pay", "a__work", "absent", "absent__work"] {
        assert_eq!(refusal_of(&client, name).await, NO_HINT, "{name}");
    }
    let permitted = fixture.other_client(Stateless).await;
    assert_says(
        &refusal_of(&permitted, "work").await,
        &["did you mean `a__work`?"],
    );
}

#[tokio::test]
async fn a_refusal_of_a_shown_or_prefixed_name_does_not_point_to_another_server() {
    let setup = Setup::new(Stateless).await;
    setup.env.write(
        "b.yaml",
        allowing("[pay], when: { args.amount: { lte: 10, as: number } }"),
    );
    let servers = json!({ "servers": { "a": "a", "b": "" } });
    let fixture = setup.endpoint(servers).start().await;
    let client = fixture.client(Stateless).await;
    let too_much = client.call("pay", json!({ "amount": 11 })).await;
    assert_says(&too_much.refusal_text(), &[NO_HINT]);
    assert_eq!(refusal_of(&client, "b__pay").await, NO_HINT);
}
