//! Canned upstream responses, common requests, and waits for a condition.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::Response;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{
    Agent, GatewayProcess, MockServer, RequestExt, TestEnv, TestResponse, default_response,
    eventually, http, merged, now, reply,
};

/// Formats one message as a server-sent event.
pub fn sse(message: Value) -> String {
    format!(
        "data: {}\n\n",
        merged(json!({ "jsonrpc": "2.0" }), &message)
    )
}

/// Builds a response whose body begins with `start` and never ends.
pub fn endless_response(content_type: &str, start: String) -> Response {
    let chunks = futures_util::stream::iter([Ok::<_, Infallible>(start)]);
    reply(
        200,
        content_type,
        Body::from_stream(chunks.chain(futures_util::stream::pending())),
    )
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().append(name, value.parse().unwrap());
    response
}

impl MockServer {
    /// Calls of the tool `slow` wait until the returned gate is dropped.
    pub fn stall_slow_calls(&self) -> watch::Sender<()> {
        let (gate, waiting) = watch::channel(());
        self.respond_with_async(move |received| {
            let mut waiting = waiting.clone();
            async move {
                if received.json()["params"]["name"] == "slow" {
                    waiting.changed().await.ok();
                }
                default_response(&received)
            }
        });
        gate
    }

    /// Starts a call of `slow`, and returns once it has arrived here.
    pub async fn receive_slow_call(
        &self,
        agent: &Agent,
        arguments: Value,
    ) -> JoinHandle<TestResponse> {
        let before = self.received_requests().len();
        let agent = agent.clone();
        let call = tokio::spawn(async move { agent.call("slow", arguments).await });
        eventually("the slow call", async || {
            (self.received_requests().len() > before).then_some(())
        })
        .await;
        call
    }
}

impl Agent {
    /// Calls `tool` with no arguments, and returns the response's `reason`.
    pub async fn call_reason(&self, tool: &str) -> String {
        self.call(tool, json!({})).await.reason()
    }

    pub async fn until_reason(&self, tool: &str, reason: &str) {
        eventually(reason, async || {
            (self.call_reason(tool).await == reason).then_some(())
        })
        .await;
    }

    pub fn notify(&self, method: &str, params: Value) -> reqwest::RequestBuilder {
        self.raw(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string())
    }

    pub fn initialize(&self, version: &str) -> reqwest::RequestBuilder {
        let params = json!({ "protocolVersion": version, "capabilities": {} });
        self.raw(
            json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params })
                .to_string(),
        )
    }
}

impl TestEnv {
    /// Runs `begin` with a token that is about to expire, and retries with a new token until it
    /// succeeds in time. Returns its result and the token's expiry.
    pub async fn with_expiring_token<T>(
        &self,
        gateway: &GatewayProcess,
        begin: impl AsyncFn(Agent) -> Option<T>,
    ) -> (T, i64) {
        eventually("a short-lived token to be accepted", async || {
            let expiry = now() + 2;
            let agent = self.agent(gateway, json!({ "exp": expiry }));
            let begun = begin(agent).await?;
            Some((begun, expiry))
        })
        .await
    }
}

impl GatewayProcess {
    pub async fn get(&self, path: &str) -> TestResponse {
        http().get(format!("{}{path}", self.origin)).fetch().await
    }

    pub async fn get_admin(&self, path: &str) -> TestResponse {
        http()
            .get(format!("{}{path}", self.admin.as_ref().unwrap()))
            .fetch()
            .await
    }

    pub async fn until_metric(&self, line: &str) {
        eventually(line, async || {
            let metrics = self.get_admin("/metrics").await.body;
            metrics.lines().any(|shown| shown == line).then_some(())
        })
        .await;
    }
}

pub async fn make_calls(agent: &Agent, count: usize) {
    for _ in 0..count {
        assert_eq!(agent.call("work", json!({})).await.reason(), "ok");
    }
}
