//! A stream that stays open lasts as long as the right to it.

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::*;

const POLICY: &str =
    r#"rules: [{ name: r, effect: allow, resources: ["note://a/*", "note://b/*"] }]"#;

fn listen(agent: &Agent, uris: &[&str]) -> RequestBuilder {
    agent.modern(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": uris } }),
    )
}

fn updated(uri: &str) -> String {
    sse(json!({ "method": "notifications/resources/updated", "params": { "uri": uri } }))
}

fn get(agent: &Agent) -> RequestBuilder {
    agent.bare(Method::GET)
}

#[tokio::test]
async fn only_what_could_be_read_is_subscribed_to_or_reported() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(
        listen(&agent, &["note://a/1", "note://c/1"])
            .fetch()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(env.upstream.received_requests().len(), 0);
    for request in [listen(&agent, &["note://a/1"]), get(&agent)] {
        env.upstream
            .stream_next()
            .send(updated("note://c/1") + &updated("note://a/1"))
            .unwrap();
        assert_eq!(request.fetch().await.body, updated("note://a/1"));
    }
}

#[tokio::test]
async fn a_stream_ends_with_its_token() {
    let (env, gateway) = serve(POLICY).await;
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", updated("note://a/1")));
    for open in [get, |agent: &Agent| listen(agent, &["note://a/1"])] {
        let begin = async |agent| {
            Some(open(&agent).fetch().await).filter(|response| response.body.contains("note://a/1"))
        };
        let (_, expiry) = env.with_expiring_token(&gateway, begin).await;
        assert!(now() >= expiry);
    }
}

#[tokio::test]
async fn a_reload_ends_only_the_streams_whose_right_it_withdraws() {
    let (mut env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let open = async |request: RequestBuilder| (env.upstream.stream_next(), request.stream().await);
    let (kept_events, mut kept) = open(listen(&agent, &["note://a/1"])).await;
    let (lost_events, lost) = open(listen(&agent, &["note://b/1"])).await;
    let (legacy_events, mut legacy) = open(get(&agent)).await;

    env.write("policy.yaml", POLICY.replace("note://b/*", "note://c/*"));
    gateway.reload().await.unwrap();
    assert!(lost.rest().await.contains("policy_denied"));
    eventually("the upstream's stream to close", async || {
        lost_events.is_closed().then_some(())
    })
    .await;
    for (events, stream) in [(&kept_events, &mut kept), (&legacy_events, &mut legacy)] {
        events
            .send(updated("note://b/1") + &updated("note://a/1"))
            .unwrap();
        assert!(!stream.until("note://a/1").await.contains("note://b/1"));
    }

    env.config["servers"]["s"]["audiences"] = json!(["another"]);
    env.save();
    gateway.reload().await.unwrap();
    assert!(
        kept.rest().await.contains(r#""id":1"#),
        "the request gets its answer"
    );
    legacy.rest().await;
}

#[tokio::test]
async fn a_stream_ends_when_the_key_behind_its_token_is_withdrawn() {
    let mut env = TestEnv::new(POLICY).await;
    env.config["issuers"][0]["refresh"] = json!("100ms");
    let gateway = env.start().await;
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", updated("note://a/1")));
    let mut stream = get(&env.agent(&gateway, json!({}))).stream().await;
    stream.until("note://a/1").await;
    env.issuer.publish(vec![TestKey::new("second").jwk()]);
    stream.rest().await;
}
