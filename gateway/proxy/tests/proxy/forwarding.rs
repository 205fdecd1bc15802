//! What reaches an upstream, and what the trail holds by then.

use mcp_pep_audit::record::Verdict;
use mcp_pep_proxy::settings::CredentialConfig;
use serde_json::{Value, json};

use crate::mock::{MockUpstream, Script};
use crate::support::{TestEnv, USER, allowed_call, decisions_in, post, tool_call};

/// Parsing and writing this again would change its spaces, its order, its escapes and its numbers.
const ODDLY_SPELLED_CALL: &str = r#" { "params" : {"name":"read",
    "arguments":{"z":1.50e1, "a":"caf\u00e9 \/ é", "big":12345678901234567890123},
    "_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
             "io.modelcontextprotocol/clientCapabilities":{ }}},
  "method":"tools/call", "id":7, "jsonrpc":"2.0" }
"#;

#[tokio::test]
async fn an_allowed_call_arrives_byte_for_byte() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);
    let mut request = allowed_call();
    *request.body_mut() = ODDLY_SPELLED_CALL.into();

    client.send(request).await.assert_success();

    let received = upstream.next_request().await;
    assert_eq!(received.body, ODDLY_SPELLED_CALL);
    assert_eq!(received.headers.get("authorization"), None);
}

#[tokio::test]
async fn a_2025_call_changes_only_in_its_id_and_the_client_gets_its_own_back() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);
    let body =
        r#"{ "id" : "mine", "jsonrpc":"2.0","method":"tools/call","params":{"name":"read"} }"#;

    let reply = client.send(post(body)).await;

    reply.assert_success();
    assert_eq!(reply.json()["id"], "mine");
    let received = upstream.next_request().await;
    let message: Value = serde_json::from_str(&received.body).unwrap();
    let upstream_id = message["id"].as_str().unwrap();
    assert_ne!(upstream_id, "mine");
    assert_eq!(received.body, body.replace("mine", upstream_id));
}

#[tokio::test]
async fn the_decision_is_in_the_trail_when_the_upstream_sees_the_call() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);

    // Later calls find an open connection, and so reach the upstream sooner.
    for calls in 1..=3 {
        client.send(allowed_call()).await.assert_success();

        let decisions = decisions_in(&upstream.next_request().await.trail);
        assert_eq!(decisions.len(), calls);
        let decision = decisions.last().unwrap();
        assert_eq!(decision.decision, Some(Verdict::Allow));
        assert_eq!(decision.tool.as_deref(), Some("read"));
        assert_eq!(decision.rule.as_deref(), Some("reading"));
    }
}

#[tokio::test]
async fn a_denied_call_never_arrives() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);

    for tool in ["erase", "named-by-no-rule"] {
        let reply = client.send(tool_call(tool, json!({}))).await;
        reply.assert_refused("policy_denied");
    }
    client.send(allowed_call()).await.assert_success();

    assert_eq!(upstream.next_request().await.headers["mcp-name"], "read");
    assert_eq!(upstream.unread_requests(), 0);
    let decisions = env.decisions().await;
    assert_eq!(decisions[0].decision, Some(Verdict::Deny));
    assert_eq!(decisions[0].rule.as_deref(), Some("no-erasing"));
    assert_eq!(decisions[1].decision, Some(Verdict::Deny));
}

#[tokio::test]
async fn a_call_with_a_token_for_another_server_never_arrives() {
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::start(&env, Script::success());
    let endpoint = env.add_server("finance", &upstream, CredentialConfig::None);
    let client = env.client(&endpoint, &env.token(USER, "records"));

    let reply = client.send(allowed_call()).await;

    assert_eq!(reply.status, 401);
    assert_eq!(upstream.unread_requests(), 0);
}
