//! A value that a server may read otherwise than a rule does is not forwarded.

use serde_json::json;

use crate::support::*;

/// Calls a tool with arguments that keep their spelling.
async fn call_raw(agent: &Agent, tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    agent.raw(body).fetch().await.reason()
}

#[tokio::test]
async fn a_number_that_rounds_to_a_denied_one_is_refused() {
    let policy = r#"
rules:
  - { name: all, effect: allow, tools: ["*"] }
  - { name: account, effect: deny, tools: [pay], when: { args.to: { in: [42] } } }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gte: 100 } } }
"#;
    let number = json!({ "type": "number" });
    let properties = json!({ "to": number, "amount": number, "count": { "type": "integer" } });
    let tools = json!([
        tool_definition("work", json!({})),
        tool_definition("pay", json!({ "properties": properties }))
    ]);
    let pinned = PinnedEnv::with_tools(policy, tools).await;
    let (_gateway, agent) = pinned.serve().await;
    for arguments in [
        r#"{"to":42.00000000000000000001,"amount":1}"#,
        r#"{"to":1,"amount":99.99999999999999999999}"#,
        r#"{"to":1,"amount":1,"count":7.00000000000000000001}"#,
    ] {
        assert_eq!(
            call_raw(&agent, "pay", arguments).await,
            "invalid_arguments",
            "{arguments}"
        );
    }
    assert_eq!(pinned.called(), ["work"]);
    let ordinary = r#"{"to":9007199254740993,"amount":19.99,"count":7}"#;
    assert_eq!(call_raw(&agent, "pay", ordinary).await, "ok");
}

#[tokio::test]
async fn a_path_that_resolves_to_a_denied_one_is_refused() {
    let policy = r#"
rules:
  - { name: all, effect: allow, tools: [read] }
  - { name: keys, effect: deny, tools: [read], when: { args.path: { suffix: [/.env, /.git/config] } } }
"#;
    let (env, gateway) = serve(policy).await;
    let agent = env.agent(&gateway, json!({}));
    for path in [
        "/d/.env/",
        "/d/.git//config",
        "/d/.git/./config",
        "/d/.env/a/..",
        ".env/",
        "file:///d/.env/",
    ] {
        assert_eq!(
            agent.call("read", json!({ "path": path })).await.reason(),
            "invalid_arguments",
            "{path}"
        );
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
    for path in ["/d/src/", "/d//a/../b", "./README.md"] {
        assert_eq!(
            agent.call("read", json!({ "path": path })).await.reason(),
            "ok",
            "{path}"
        );
    }
}

#[tokio::test]
async fn user_info_passes_no_rule_on_a_uri() {
    let policy = r#"
rules:
  - { name: open, effect: allow, resources: ["db://*", "cache://host:{port}/*"] }
  - { name: closed, effect: deny, resources: ["db://a%3Ab@host/*"] }
"#;
    let (env, gateway) = serve(policy).await;
    let agent = env.agent(&gateway, json!({}));
    let read = async |uri| {
        agent
            .legacy("resources/read", json!({ "uri": uri }))
            .fetch()
            .await
            .reason()
    };
    assert_eq!(read("db://a%3Ab@host/x").await, "policy_denied");
    assert_eq!(
        read("db://a%3Ab:password@host/x").await,
        "invalid_arguments"
    );
    assert_eq!(read("cache://host:1@other/x").await, "policy_denied");
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(read("db://reader@host/x").await, "ok");
}
