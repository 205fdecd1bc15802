//! A plain MCP client over HTTP, and the responses that it gets.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{TIMEOUT, merged};

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";

pub fn client_builder() -> reqwest::ClientBuilder {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .timeout(TIMEOUT)
}

pub fn http() -> Client {
    client_builder().build().unwrap()
}

/// An MCP client with one token for one server. Most methods build a request, which the test may
/// alter before it sends it.
#[derive(Clone)]
pub struct Agent {
    pub url: String,
    pub token: String,
    pub http: Client,
}

impl Agent {
    pub fn bare(&self, method: Method) -> RequestBuilder {
        self.http
            .request(method, &self.url)
            .bearer_auth(&self.token)
    }

    /// Builds a POST of exactly these bytes, with none of the headers that mirror the body.
    pub fn raw(&self, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.bare(Method::POST)
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .body(body)
    }

    pub fn legacy(&self, method: &str, params: Value) -> RequestBuilder {
        self.raw(
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string(),
        )
        .header("mcp-protocol-version", LEGACY)
    }

    pub fn modern(&self, method: &str, mut params: Value) -> RequestBuilder {
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {} });
        params["_meta"] = merged(meta, params.get("_meta").unwrap_or(&json!({})));
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = self
            .raw(message.to_string())
            .header("mcp-protocol-version", MODERN)
            .header("mcp-method", method);
        for key in ["name", "uri", "taskId"] {
            if let Some(name) = params[key].as_str() {
                return request.header("mcp-name", name);
            }
        }
        request
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> TestResponse {
        self.modern(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
        .fetch()
        .await
    }
}

pub trait RequestExt {
    /// Sends the request and reads the whole response.
    async fn fetch(self) -> TestResponse;
    /// Sends the request, and returns the response for the test to read as it arrives.
    async fn stream(self) -> EventStream;
}

impl RequestExt for RequestBuilder {
    async fn fetch(self) -> TestResponse {
        let response = self.send().await.unwrap();
        TestResponse {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.text().await.unwrap(),
        }
    }

    async fn stream(self) -> EventStream {
        EventStream {
            response: self.send().await.unwrap(),
            received: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub struct TestResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl TestResponse {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Returns the JSON body, or the last message of an event stream.
    pub fn json(&self) -> Value {
        if let Ok(body) = serde_json::from_str(&self.body) {
            return body;
        }
        sse_messages(&self.body).pop().unwrap_or_default()
    }

    /// Returns the data of the gateway's refusal in any of its forms, or null if there is no refusal.
    pub fn refusal(&self) -> Value {
        let message = self.json();
        for pointer in ["/error/data", "/result/_meta/mcp-pep~1refusal", ""] {
            if let Some(data) = message.pointer(pointer)
                && data.get("reason").is_some()
            {
                return data.clone();
            }
        }
        Value::Null
    }

    /// Returns the text of the gateway's refusal, without the call id that it must end with.
    #[track_caller]
    pub fn refusal_text(&self) -> String {
        let message = self.json();
        let text = message["error"]["message"].as_str();
        let text = text.or(message["result"]["content"][0]["text"].as_str());
        let call_id = self.refusal()["call_id"].clone();
        let suffix = format!(" (Call id: {})", call_id.as_str().unwrap());
        text.unwrap().strip_suffix(&suffix).unwrap().to_owned()
    }

    /// Returns the refusal's reason, `ok` for a result, or else the whole response.
    pub fn reason(&self) -> String {
        match self.refusal()["reason"].as_str() {
            Some(reason) => reason.into(),
            None if self.status == 200 && self.json().get("result").is_some() => "ok".into(),
            None => format!("{self:?}"),
        }
    }
}

pub struct EventStream {
    pub response: Response,
    received: Vec<u8>,
}

impl EventStream {
    /// Reads on until `text` has come, and returns all that came so far.
    pub async fn until(&mut self, text: &str) -> String {
        loop {
            let so_far = String::from_utf8_lossy(&self.received).into_owned();
            if so_far.contains(text) {
                return so_far;
            }
            let Some(chunk) = self.response.chunk().await.unwrap() else {
                panic!("the stream ended before {text:?}: {so_far:?}");
            };
            self.received.extend(chunk);
        }
    }

    /// Reads to the end, and returns all that came.
    pub async fn rest(mut self) -> String {
        self.received.extend(self.response.bytes().await.unwrap());
        String::from_utf8(self.received).unwrap()
    }
}

pub fn sse_messages(body: &str) -> Vec<Value> {
    let mut messages = Vec::new();
    for line in body.lines() {
        if let Some(data) = line.strip_prefix("data:")
            && let Ok(message) = serde_json::from_str(data)
        {
            messages.push(message);
        }
    }
    messages
}

/// Sends the request in a background task.
pub fn spawn_request(request: RequestBuilder) -> JoinHandle<TestResponse> {
    tokio::spawn(request.fetch())
}
