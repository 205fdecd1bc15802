//! One deadline for a whole call, which the server's setting, a rule and the caller may each shorten.

use serde_json::json;

use crate::support::*;

const HEADER: &str = "x-request-timeout-ms";

/// On a slow machine, time may run out before the call is sent. That is tried again.
async fn timed_out(request: impl Fn() -> reqwest::RequestBuilder, holding: &str) -> TestResponse {
    eventually("a timeout after sending", async || {
        Some(request().fetch().await).filter(|response| {
            response.refusal()["sent"] == true && response.body.contains(holding)
        })
    })
    .await
}

#[tokio::test]
async fn the_upstream_is_told_the_shortest_of_the_three() {
    let policy = "rules:
      - { name: usual, effect: allow, tools: [usual] }
      - { name: brief, effect: allow, tools: [brief], timeout: 1h }
      - { name: long, effect: allow, tools: [long], timeout: 9h }";
    let mut env = TestEnv::new(policy).await;
    env.config["servers"]["s"]["timeout"] = json!("2h");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let hour = 3_600_000;
    for (tool, asked, expected) in [
        ("usual", None, 2 * hour),
        ("brief", None, hour),
        ("long", None, 2 * hour),
        ("brief", Some(hour / 2), hour / 2),
        ("brief", Some(5 * hour), hour),
        ("usual", Some(u64::MAX), 2 * hour),
    ] {
        let request = agent.modern("tools/call", json!({ "name": tool }));
        asked
            .into_iter()
            .fold(request, |request, asked| request.header(HEADER, asked))
            .fetch()
            .await;
        let told: u64 = env.upstream.last().header(HEADER).unwrap().parse().unwrap();
        assert!(
            (expected - hour / 4..=expected).contains(&told),
            "{tool} {asked:?}: {told}"
        );
    }
    let ask = |value| {
        agent
            .modern("tools/call", json!({ "name": "usual" }))
            .header(HEADER, value)
            .fetch()
    };
    for value in ["soon", "-1", ""] {
        assert_eq!(ask(value).await.status, 400);
    }
    let spent = ask("0").await.refusal();
    assert_eq!(
        json!([spent["reason"], spent["action"], spent["sent"]]),
        json!(["upstream_timeout", "retry", false])
    );
    assert_eq!(env.upstream.received_requests().len(), 6);
}

#[tokio::test]
async fn a_late_answer_is_a_timeout_wherever_it_stalls() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["timeout"] = json!("200ms");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let call = || agent.modern("tools/call", json!({ "name": "t" }));

    env.upstream.respond_with_async(|_| std::future::pending());
    let mut answers = vec![timed_out(call, "").await];
    assert_eq!(
        timed_out(|| agent.modern("tools/list", json!({})), "")
            .await
            .refusal()["action"],
        "retry"
    );
    assert_eq!(
        timed_out(|| agent.modern("server/discover", json!({})), "")
            .await
            .status,
        504
    );
    assert_eq!(timed_out(|| agent.initialize(LEGACY), "").await.status, 504);
    env.upstream
        .respond_with(|_| endless_response("application/json", r#"{"jsonrpc":"#.into()));
    answers.push(timed_out(call, "").await);
    env.upstream.respond_with(|_| {
        endless_response(
            "text/event-stream",
            sse(json!({ "method": "notifications/progress" })) + "data: {",
        )
    });
    answers.push(timed_out(call, "notifications/progress").await);
    for response in answers {
        let message = response.json();
        assert_eq!(
            json!([response.status, message["id"], message["error"]["code"]]),
            json!([200, 1, -31504])
        );
        assert_eq!(response.refusal()["action"], "verify");
    }
}

#[tokio::test]
async fn a_get_stream_outlives_the_deadline() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["timeout"] = json!("200ms");
    env.config["limits"] = json!({ "keep_alive": "400ms" });
    let gateway = env.start().await;
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", String::new()));
    let agent = env.agent(&gateway, json!({}));
    for request in [
        agent.bare(reqwest::Method::GET),
        agent.modern("subscriptions/listen", json!({})),
    ] {
        let open = async || {
            Some(request.try_clone()?.stream().await)
                .filter(|stream| stream.response.headers()["content-type"] == "text/event-stream")
        };
        assert!(
            eventually("the stream", open)
                .await
                .until("\n\n")
                .await
                .starts_with(':')
        );
        assert_eq!(env.upstream.last().header(HEADER), None);
    }
}

#[tokio::test]
async fn the_deadline_covers_the_wait_for_an_issuers_keys() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.issuer
        .mock
        .respond_with_async(|_| std::future::pending());
    let gateway = env.start().await;
    let request = env
        .agent(&gateway, json!({}))
        .modern("tools/list", json!({}))
        .header(HEADER, 50);
    assert_eq!(request.fetch().await.reason(), "upstream_timeout");
    assert_eq!(
        gateway.logged("cannot fetch").len(),
        0,
        "the answer waited for the fetch to fail"
    );
}
