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
    let (world, gateway) = serve(POLICY).await;
    let agent = world.agent(&gateway, json!({}));
    assert_eq!(
        listen(&agent, &["note://a/1", "note://c/1"])
            .answer()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(world.upstream.seen().len(), 0);
    for request in [listen(&agent, &["note://a/1"]), get(&agent)] {
        world
            .upstream
            .stream_next()
            .send(updated("note://c/1") + &updated("note://a/1"))
            .unwrap();
        assert_eq!(request.answer().await.body, updated("note://a/1"));
    }
}

#[tokio::test]
async fn a_stream_ends_with_its_token() {
    let (world, gateway) = serve(POLICY).await;
    world
        .upstream
        .answer(|_| unending("text/event-stream", updated("note://a/1")));
    for open in [get, |agent: &Agent| listen(agent, &["note://a/1"])] {
        let begin = async |agent| {
            Some(open(&agent).answer().await).filter(|answer| answer.body.contains("note://a/1"))
        };
        let (_, expiry) = world.with_expiring_token(&gateway, begin).await;
        assert!(now() >= expiry);
    }
}

#[tokio::test]
async fn a_reload_ends_only_the_streams_whose_right_it_withdraws() {
    let (mut world, gateway) = serve(POLICY).await;
    let agent = world.agent(&gateway, json!({}));
    let open =
        async |request: RequestBuilder| (world.upstream.stream_next(), request.stream().await);
    let (kept_events, mut kept) = open(listen(&agent, &["note://a/1"])).await;
    let (lost_events, lost) = open(listen(&agent, &["note://b/1"])).await;
    let (legacy_events, mut legacy) = open(get(&agent)).await;

    world.write("policy.yaml", POLICY.replace("note://b/*", "note://c/*"));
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

    world.config["servers"]["s"]["audiences"] = json!(["another"]);
    world.save();
    gateway.reload().await.unwrap();
    assert!(
        kept.rest().await.contains(r#""id":1"#),
        "the request gets its answer"
    );
    legacy.rest().await;
}

#[tokio::test]
async fn a_stream_ends_when_the_key_behind_its_token_is_withdrawn() {
    let mut world = World::new(POLICY).await;
    world.config["issuers"][0]["refresh"] = json!("100ms");
    let gateway = world.start().await;
    world
        .upstream
        .answer(|_| unending("text/event-stream", updated("note://a/1")));
    let mut stream = get(&world.agent(&gateway, json!({}))).stream().await;
    stream.until("note://a/1").await;
    world.issuer.publish(vec![TestKey::new("second").jwk()]);
    stream.rest().await;
}
