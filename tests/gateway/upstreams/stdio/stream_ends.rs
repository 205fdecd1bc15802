//! A stream that the gateway itself ends does not blame the process.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_subscription_that_a_reload_ends_gets_its_result() {
    let (mut env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    ScriptedServer::of(&env, &agent).await;
    let params = json!({ "notifications": {}, "wait": true });
    let stream = agent.modern("subscriptions/listen", params).stream().await;
    env.config["servers"]["s"]["env"] = json!({ "NEW": "1" });
    env.save();
    gateway.reload().await.unwrap();

    let result = json!({ "resultType": "complete", "_meta": { "io.modelcontextprotocol/subscriptionId": 1 } });
    assert_eq!(
        sse_messages(&stream.rest().await).pop(),
        Some(json!({ "jsonrpc": "2.0", "id": 1, "result": result }))
    );
    assert!(!gateway.log().contains("process ended"));
}

#[tokio::test]
async fn a_cancelled_call_whose_queue_is_full_ends_with_no_error() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let (session, server) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
    let stream = session
        .request("tools/call", unanswered_call("call"))
        .stream()
        .await;
    let request = server.wait_for_message("\"wait\"").await;
    // The client reads none of this, and it is more than the sockets' buffers take.
    for _ in 0..3000 {
        server.send_progress(&request, &"x".repeat(8000));
    }
    let is_stalled = async || {
        let ping = session
            .request("ping", json!({}))
            .header("x-request-timeout-ms", "1500");
        (ping.fetch().await.reason() == "upstream_timeout").then_some(())
    };
    eventually("the queue to fill", is_stalled).await;

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(session.send(cancel).fetch().await.status, 202);
    assert!(!stream.rest().await.contains("upstream_unavailable"));
    assert!(!gateway.log().contains("process ended"));
}

#[tokio::test]
async fn a_call_whose_session_is_deleted_is_told_so() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let (session, _) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
    let stream = session
        .request("tools/call", unanswered_call("call"))
        .stream()
        .await;
    assert_eq!(session.bare(Method::DELETE).fetch().await.status, 200);
    assert_says(&stream.rest().await, &["its session was closed"]);
    assert!(!gateway.log().contains("process ended"));
}
