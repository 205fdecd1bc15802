//! SIGTERM.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn readiness_goes_off_streams_end_and_calls_finish() {
    for client in [client_builder(), client_builder().http2_prior_knowledge()] {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.config["limits"] = json!({ "drain": "1h" });
        let mut gateway = env.start().await;
        let agent = Agent {
            http: client.build().unwrap(),
            ..env.agent(&gateway, json!({}))
        };
        let gate = env.upstream.stall_slow_calls();
        let call = env.upstream.receive_slow_call(&agent, json!({})).await;
        let _events = env.upstream.stream_next();
        let idle_stream = agent.bare(reqwest::Method::GET).stream().await;
        let events = env.upstream.stream_next();
        let streamed_call = agent
            .modern("tools/call", json!({ "name": "t" }))
            .stream()
            .await;
        assert_eq!(gateway.get_admin("/readyz").await.status, 200);

        gateway.signal(Signal::TERM);
        idle_stream.rest().await;
        assert_eq!(
            [
                gateway.get_admin("/readyz").await.status,
                gateway.get_admin("/healthz").await.status
            ],
            [503, 200]
        );
        events.send(sse(json!({ "id": 1, "result": {} }))).unwrap();
        drop((gate, events));
        assert_eq!(call.await.unwrap().reason(), "ok");
        assert!(streamed_call.rest().await.contains("result"));
        assert!(
            eventually("the exit", async || gateway.child.try_wait().unwrap())
                .await
                .success()
        );
    }
}

#[tokio::test]
async fn a_hung_call_holds_the_process_no_longer_than_the_drain() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "drain": "200ms" });
    let mut gateway = env.start().await;
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", String::new()));
    let _call = env
        .agent(&gateway, json!({}))
        .modern("tools/call", json!({ "name": "t" }))
        .stream()
        .await;
    assert!(gateway.stop(Signal::TERM).await.success());
    gateway.wait_for_log("limits.drain").await;
}
