//! Just enough of an MCP client to show each answer's real status.

use mcp_pep_wire::sse::Splitter;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::DemoEnv;

pub(super) const VERSION: &str = "2026-07-28";

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) challenge: String,
    pub(super) message: Value,
}

pub(super) fn tool_call(tool: &str, arguments: &Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments, "_meta": meta() });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

fn meta() -> Value {
    json!({ "io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {} })
}

impl DemoEnv {
    pub(super) async fn call(
        &self,
        url: &str,
        token: Option<&str>,
        tool: &str,
        arguments: &Value,
    ) -> anyhow::Result<Reply> {
        let mut request = self
            .post(url, "tools/call", &tool_call(tool, arguments))
            .header("Mcp-Name", tool);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        Reply::to(request).await
    }

    pub(super) async fn list_tools(&self, url: &str, token: &str) -> anyhow::Result<Reply> {
        let params = json!({ "_meta": meta() });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params });
        Reply::to(self.post(url, "tools/list", &body).bearer_auth(token)).await
    }

    fn post(&self, url: &str, method: &str, body: &Value) -> RequestBuilder {
        self.http
            .post(url)
            .json(body)
            .header("Accept", "application/json, text/event-stream")
            .header("MCP-Protocol-Version", VERSION)
            .header("Mcp-Method", method)
    }
}

impl Reply {
    async fn to(request: RequestBuilder) -> anyhow::Result<Self> {
        let response = request.send().await?;
        let challenge = response
            .headers()
            .get("WWW-Authenticate")
            .and_then(|value| value.to_str().ok());
        let status = response.status().as_u16();
        let challenge = challenge.unwrap_or_default().to_owned();
        let mut body = response.bytes().await?;
        let mut message = serde_json::from_slice(&body).ok();
        if message.is_none() {
            // The body is an event stream, whose last message is the answer.
            let mut splitter = Splitter::default();
            while let Some(event) = splitter.next(&mut body) {
                if let Ok(parsed) = serde_json::from_slice(&event.data()) {
                    message = Some(parsed);
                }
            }
        }
        Ok(Self {
            status,
            challenge,
            message: message.unwrap_or_default(),
        })
    }

    pub(super) fn text(&self, pointer: &str) -> Option<&str> {
        self.message.pointer(pointer)?.as_str()
    }

    /// Returns the gateway's reason for refusing, or else whether the tool ran.
    pub(super) fn reason(&self) -> &str {
        let refusal = [
            "/error/data/reason",
            "/result/_meta/mcp-pep~1refusal/reason",
        ]
        .into_iter()
        .find_map(|at| self.text(at));
        let ran = self
            .message
            .get("result")
            .is_some_and(|result| result.get("isError") != Some(&Value::Bool(true)));
        refusal.unwrap_or(if ran { "done" } else { "server said no" })
    }

    pub(super) fn explanation(&self) -> &str {
        let places = ["/error/message", "/result/content/0/text"];
        let text = places.into_iter().find_map(|at| self.text(at));
        let text = text.unwrap_or(&self.challenge);
        // The walk-through's column has no room for a refusal's call id.
        text.split(" (Call id: ").next().unwrap_or(text)
    }
}
