//! What one caller can make the gateway keep is bounded for that caller.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn limited(limit: &str) -> String {
    format!("{ALLOW_ALL}\nrate_limits: [{{ name: limit, {limit} }}]")
}

fn listen(agent: &Agent, uris: usize) -> reqwest::RequestBuilder {
    let uris: Vec<_> = (0..uris)
        .map(|number| format!("a://{number}/{}", "x".repeat(1000)))
        .collect();
    agent.modern(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": uris } }),
    )
}

/// Opens streams until one is refused. Returns them, and the refusal's reason.
async fn open_until_refused(
    request: impl Fn() -> reqwest::RequestBuilder,
) -> (Vec<EventStream>, String) {
    let mut open = Vec::new();
    while open.len() < 30 {
        let stream = request().stream().await;
        if stream.response.headers()["content-type"] != "text/event-stream" {
            let refusal: serde_json::Value = stream.response.json().await.unwrap();
            return (
                open,
                refusal["error"]["data"]["reason"]
                    .as_str()
                    .unwrap()
                    .to_owned(),
            );
        }
        open.push(stream);
    }
    panic!("none was refused");
}

#[tokio::test]
async fn subscriptions_count_against_their_callers_memory_and_rate() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"] = json!({ "buffered": "4MiB" });
    env.upstream
        .respond_with(|_| endless_response("text/event-stream", ": open\n".into()));
    let gateway = env.start().await;
    let [greedy, other] =
        ["greedy", "other"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    let (open, reason) = open_until_refused(|| listen(&greedy, 200)).await;
    assert!(
        (2..=5).contains(&open.len()) && reason == "gateway_unavailable",
        "{} {reason}",
        open.len()
    );
    assert!(
        !open_until_refused(|| listen(&other, 200))
            .await
            .0
            .is_empty()
    );

    env.write("policy.yaml", limited("rate: 5/day"));
    gateway.reload().await.unwrap();
    let (open, reason) = open_until_refused(|| listen(&other, 1)).await;
    assert_eq!((open.len(), reason.as_str()), (5, "rate_limited"));
}

#[tokio::test]
async fn every_other_message_is_counted_too_and_spent_calls_break_no_handshake() {
    let (env, gateway) = serve(&limited("rate: 1/day")).await;
    env.upstream
        .respond_with(|received| match received.method.as_str() {
            "POST" => received.result(json!({ "taskId": "task-1" })),
            _ => reply(200, "text/event-stream", ""),
        });
    let [agent, other] = ["busy", "other"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    let task = agent.call("t", json!({})).await.json()["result"]["taskId"].clone();
    assert_eq!(agent.call_reason("t").await, "rate_limited");
    for (request, allowed) in [
        (agent.legacy("ping", json!({})), 10),
        (agent.legacy("tasks/get", json!({ "taskId": task })), 10),
        (agent.initialize(LEGACY), 10),
        (agent.modern("server/discover", json!({})), 10),
        (agent.bare(Method::GET), 10),
        (agent.notify("notifications/progress", json!({})), 200),
    ] {
        let before = env.upstream.received_requests().len();
        for _ in 0..allowed {
            request.try_clone().unwrap().fetch().await;
        }
        assert_eq!(request.fetch().await.reason(), "rate_limited");
        assert_eq!(env.upstream.received_requests().len() - before, allowed);
    }
    assert_eq!(other.initialize(LEGACY).fetch().await.reason(), "ok");
    assert_eq!(other.call_reason("t").await, "ok");
}

#[cfg(target_os = "linux")]
mod memory {
    use super::*;

    fn resident_mebibytes(gateway: &GatewayProcess) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", gateway.child.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
    }

    async fn until_below(gateway: &GatewayProcess, mebibytes: usize) {
        eventually("memory to come back", async || {
            (resident_mebibytes(gateway) < mebibytes).then_some(())
        })
        .await;
    }

    #[tokio::test]
    async fn comes_back_after_a_burst_of_large_requests() {
        let (env, gateway) = serve("rules: []").await;
        let before = resident_mebibytes(&gateway);
        let head = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"text":""#;
        let body = bytes::Bytes::from([head, &"x".repeat(15 << 20), r#""}}}"#].concat());
        let calls = (0..12).map(|user| {
            env.agent(&gateway, json!({ "sub": user.to_string() }))
                .raw(body.clone())
                .fetch()
        });
        for response in futures_util::future::join_all(calls).await {
            assert_eq!(response.reason(), "policy_denied");
        }
        until_below(&gateway, before + 20).await;
    }

    #[tokio::test]
    async fn comes_back_after_reloads_of_distinct_policies() {
        let (env, gateway) = serve(ALLOW_ALL).await;
        let before = resident_mebibytes(&gateway);
        for number in 0..30 {
            env.write(
                "policy.yaml",
                format!("{ALLOW_ALL}\n# {number} {}", "x".repeat(2 << 20)),
            );
            gateway.reload().await.unwrap();
        }
        until_below(&gateway, before + 40).await;
    }
}
