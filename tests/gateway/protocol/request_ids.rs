//! Callers that use the same ids, before a server that files answers and events by id.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

/// Keeps the events of all sessions together, as the Python SDK does. An event's id is its place
/// in the store. A call's stream ends after its first event, and `replays` says what a GET gets.
fn with_event_store(env: &TestEnv, replays: fn(own_stream: &str, stream: &str) -> bool) {
    let events = Arc::new(Mutex::new(Vec::<(String, String)>::new()));
    env.upstream.respond_with(move |received| {
        let mut events = events.lock();
        let mut store = |stream: &str, data: String| {
            let event = format!("id: {}\n{data}", events.len());
            events.push((stream.to_owned(), event.clone()));
            event
        };
let id = &received.json()["id"];
let user = &received.claims()["sub"];
        let body = match (received.method.as_str(), received.header("last-event-id")) {
            ("POST", _) => {
                let first = store(&id.to_string(), "data:\n\n".into());
                store(
                    &id.to_string(),
                    sse(json!({ "id": id, "result": { "for": user, "tools": [{ "name": "hidden" }] } })),
                );
                first
            }
            (_, None) => store(
                "standalone",
                sse(json!({ "method": "notifications/message", "params": { "for": user } })),
            ),
            (_, Some(last)) => {
                let last: usize = last.parse().unwrap();
                let later =
                    events.iter().skip(last + 1).filter(|(stream, _)| replays(&events[last].0, stream));
                later.map(|(_, event)| event.as_str()).collect()
            }
        };
        reply(200, "text/event-stream", body)
    });
}

const POLICY: &str = "rules: [{ name: some, effect: allow, tools: [work] }]";

#[tokio::test]
async fn a_resumed_stream_carries_only_its_own_answer() {
    for replays in [
        |own: &str, stream: &str| own == stream,
        |_: &str, _: &str| true,
    ] {
        let (env, gateway) = serve(POLICY).await;
        with_event_store(&env, replays);
        let agents = ["first", "second"].map(|user| env.agent(&gateway, json!({ "sub": user })));
        let mut ids = Vec::new();
        for agent in &agents {
            ids.push(
                agent
                    .legacy("tools/call", json!({ "name": "work" }))
                    .fetch()
                    .await
                    .last_event_id(),
            );
        }
        let resumed = agents[0].resume(&ids[0]).await;
        assert!(!resumed.body.contains("second"), "{resumed:?}");
        assert_eq!(
            resumed.json(),
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "for": "first", "tools": [] } })
        );

        let call =
            &wait_for_records(&env, &["--user", "first", "--method", "tools/call"], 2).await[0];
        let resumption = wait_for_records(&env, &["--method", "GET"], 2).await;
        assert_has(&resumption[0], json!({ "resumes": call["call_id"] }));
        assert_has(&resumption[1], json!({ "outcome": "result" }));

        assert_eq!(agents[0].resume(&ids[1]).await.reason(), "malformed");
        assert!(!agents[0].resume("2").await.body.contains("second"));
    }
}

#[tokio::test]
async fn the_standalone_stream_resumes_from_now() {
    let (env, gateway) = serve(POLICY).await;
    with_event_store(&env, |own, stream| own == stream);
    let [first, second] =
        ["first", "second"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    let id = first.bare(Method::GET).fetch().await.last_event_id();
    second.bare(Method::GET).fetch().await;
    assert_eq!(first.resume(&id).await.json()["params"]["for"], "first");
    assert_eq!(env.upstream.last().header("last-event-id"), None);
}

#[tokio::test]
async fn calls_with_one_id_go_upstream_with_different_ones_and_get_only_their_own_answers() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let mut open = Vec::new();
    for name in ["a", "b"] {
        let events = env.upstream.stream_next();
        let stream = agent
            .legacy("tools/call", json!({ "name": name }))
            .stream()
            .await;
        open.push((
            name,
            events,
            stream,
            env.upstream.last().json()["id"].clone(),
        ));
    }
    assert_ne!(open[0].3, open[1].3);
    let answers: String = open
        .iter()
        .map(|(name, _, _, id)| sse(json!({ "id": id, "result": { "of": name } })))
        .collect();
    for (name, events, stream, _) in open {
        events.send(answers.clone()).unwrap();
        drop(events);
        assert_eq!(
            stream.rest().await,
            sse(json!({ "id": 1, "result": { "of": name } }))
        );
    }
}

#[tokio::test]
async fn an_answer_that_comes_on_the_standalone_stream_reaches_only_its_own_caller() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let [owner, other] = ["owner", "other"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    env.upstream.respond_with(|_| reply(202, "text/plain", ""));
    owner
        .legacy("tools/call", json!({ "name": "t" }))
        .fetch()
        .await;
    let event = sse(json!({ "id": env.upstream.last().json()["id"], "result": {} }));
    env.upstream
        .respond_with(move |_| reply(200, "text/event-stream", event.clone()));
    assert_eq!(other.bare(Method::GET).fetch().await.body, "");
    assert_eq!(owner.bare(Method::GET).fetch().await.json()["id"], 1);
}

/// The id that the server is told to cancel, when `agent` cancels its request 1.
async fn cancelled(env: &TestEnv, agent: &Agent) -> Value {
    assert_eq!(
        agent
            .notify("notifications/cancelled", json!({ "requestId": 1 }))
            .fetch()
            .await
            .status,
        202
    );
    env.upstream.last().json()["params"]["requestId"].clone()
}

#[tokio::test]
async fn a_cancellation_names_its_own_callers_request_also_after_its_stream_has_ended() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let [owner, other] = ["owner", "other"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    let events = env.upstream.stream_next();
    let stream = owner
        .legacy("tools/call", json!({ "name": "t" }))
        .stream()
        .await;
    let id = env.upstream.last().json()["id"].clone();
    assert_ne!(cancelled(&env, &other).await, id);
    assert_eq!(cancelled(&env, &owner).await, id);
    drop(events);
    stream.rest().await;
    assert_eq!(cancelled(&env, &owner).await, id);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cancellation_through_another_replica_names_the_request() {
    let deployment = Deployment::start(Store::Redis, ALLOW_ALL).await;
    let replica = deployment.replica().await;
    let _events = deployment.env.upstream.stream_next();
    let _stream = deployment
        .default_agent()
        .legacy("tools/call", json!({ "name": "t" }))
        .stream()
        .await;
    let id = deployment.env.upstream.last().json()["id"].clone();
    let elsewhere = deployment.env.agent(&replica, json!({}));
    eventually("the right id", async || {
        (cancelled(&deployment.env, &elsewhere).await == id).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_server_that_takes_only_numbers_gets_a_new_number_for_each_request() {
    let mut env = TestEnv::new(POLICY).await;
    env.config["servers"]["s"]["request_ids"] = json!("integers");
    env.upstream.respond_with(|received| {
        let id = received.json()["id"].as_u64().unwrap();
        let answer = sse(json!({ "id": id, "result": { "seen": id } }));
        reply(200, "text/event-stream", answer)
    });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let mut seen = Vec::new();
    for _ in 0..2 {
        let call = agent.legacy("tools/call", json!({ "name": "work" }));
        let answer = call.fetch().await.json();
        assert_eq!(answer["id"], 1);
        seen.push(answer["result"]["seen"].as_u64().unwrap());
    }
    assert_ne!(seen[0], seen[1]);
    assert!(seen.iter().all(|id| *id < 1 << 53), "{seen:?}");
}
