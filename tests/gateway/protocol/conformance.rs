//! What the official conformance suite and its reference server expect of a hop.

use std::convert::Infallible;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

const POLICY: &str =
    r#"rules: [{ name: r, effect: allow, resources: ["note://a/*"], methods: ["*"] }]"#;

#[tokio::test]
async fn a_method_that_the_stateless_protocol_dropped_is_unknown_there() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    for method in [
        "resources/subscribe",
        "resources/unsubscribe",
        "tasks/result",
    ] {
        for params in [
            json!({}),
            json!({ "uri": "note://a/1" }),
            json!({ "taskId": "t" }),
        ] {
            let response = agent.modern(method, params).fetch().await;
            assert_eq!(
                (response.status, &response.json()["error"]["code"]),
                (404, &json!(-32601)),
                "{method}"
            );
        }
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
}

#[tokio::test]
async fn a_subscription_sent_as_lines_of_json_flows_and_is_filtered() {
    let (env, gateway) = serve(POLICY).await;
    let updated = |uri| json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": { "uri": uri } });
    let lines = format!("{}\n{}\n", updated("note://b/1"), updated("note://a/1"));
    env.upstream.respond_with(move |_| {
        let chunks = stream::iter([Ok::<_, Infallible>(lines.clone())]).chain(stream::pending());
        reply(200, "application/json", Body::from_stream(chunks))
    });
    let filter = json!({ "notifications": { "resourceSubscriptions": ["note://a/1"] } });
    let mut events = env
        .agent(&gateway, json!({}))
        .modern("subscriptions/listen", filter)
        .stream()
        .await;
    assert_eq!(
        events.response.headers()["content-type"],
        "text/event-stream"
    );
    assert_eq!(
        events.until("\n\n").await,
        format!("event: message\ndata: {}\n\n", updated("note://a/1"))
    );
}
