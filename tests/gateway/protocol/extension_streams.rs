//! An extension's stream lasts as long as the right to it.

use std::convert::Infallible;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use reqwest::RequestBuilder;
use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: events, effect: allow, methods: [events/stream], when: { args.topic: { in: [a, b] } } }
"#;

fn open(agent: &Agent, topic: &str) -> RequestBuilder {
    agent.modern("events/stream", json!({ "topic": topic }))
}

fn event(text: &str) -> String {
    sse(json!({ "method": "notifications/events/event", "params": { "text": text } }))
}

#[tokio::test]
async fn it_ends_with_its_token_and_its_request_gets_an_error() {
    let (env, gateway) = serve(POLICY).await;
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", event("first")));
    let begin = async |agent| {
        Some(open(&agent, "a").fetch().await).filter(|response| response.body.contains("first"))
    };
    let (response, expiry) = env.with_expiring_token(&gateway, begin).await;
    assert!(now() >= expiry);
    assert_eq!(response.reason(), "unauthenticated");
}

#[tokio::test]
async fn one_that_is_plain_json_is_cut_with_its_token() {
    let (env, gateway) = serve(POLICY).await;
    env.upstream.respond_with(|_| {
        let start = format!(r#"{{"result":{{"text":"{}"#, "x".repeat(100_000));
        let chunks = stream::iter([Ok::<_, Infallible>(start)]).chain(stream::pending());
        reply(200, "application/json", Body::from_stream(chunks))
    });
    let begin = async |agent| {
        open(&agent, "a")
            .send()
            .await
            .ok()
            .filter(|response| response.status() == 200)
    };
    let (response, _) = env.with_expiring_token(&gateway, begin).await;
    assert!(!response.bytes().await.unwrap_err().is_timeout());
}

#[tokio::test]
async fn a_reload_ends_only_the_streams_whose_grant_it_takes_away() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let kept_events = env.upstream.stream_next();
    let mut kept = open(&agent, "a").stream().await;
    let _lost_events = env.upstream.stream_next();
    let lost = open(&agent, "b").stream().await;

    env.write("policy.yaml", POLICY.replace("[a, b]", "[a]"));
    gateway.reload().await.unwrap();
    assert_says(&lost.rest().await, &["policy_denied"]);
    kept_events.send(event("after the reload")).unwrap();
    kept.until("after the reload").await;

    env.write("policy.yaml", ALLOW_ALL);
    gateway.reload().await.unwrap();
    assert_says(&kept.rest().await, &["policy_denied"]);
}

#[tokio::test]
async fn it_ends_with_a_block_and_keeps_its_deadline() {
    let deployment = Deployment::start(Store::Sqlite, POLICY).await;
    let agent = deployment.default_agent();
    deployment
        .env
        .upstream
        .respond_with(|_| endless_response("text/event-stream", event("first")));
    let hurried = open(&agent, "a").header("x-request-timeout-ms", "300");
    assert_eq!(hurried.fetch().await.reason(), "upstream_timeout");

    let stream = open(&agent, "a").stream().await;
    add_block(&deployment, "user", "user-1").await;
    assert_says(&stream.rest().await, &["blocked"]);
}
