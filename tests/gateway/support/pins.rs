//! An upstream whose definitions a test can change, and a gateway that is pinned to it.

use std::io::{Seek, Write};
use std::sync::Arc;

use axum::response::Response;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

const PAGE_SIZE: usize = 2;

pub fn tool_definition(name: &str, schema: Value) -> Value {
    json!({ "name": name, "description": format!("Does {name}."), "inputSchema": merged(json!({ "type": "object" }), &schema) })
}

pub fn default_catalog() -> Value {
    let read_only = json!({ "annotations": { "readOnlyHint": true } });
    let payment = json!({ "amount": { "type": "number" }, "memo": { "type": "string" } });
    json!({
        "eras": [LEGACY, MODERN],
        "instructions": "Be brief.",
        "tools": [
            merged(tool_definition("look", json!({})), &read_only),
            tool_definition("pay", json!({ "properties": payment, "required": ["amount"] })),
            tool_definition("work", json!({})),
        ],
        "prompts": [{ "name": "greet", "description": "Greets.", "arguments": [{ "name": "who", "required": true }] }],
        "resourceTemplates": [{ "name": "note", "uriTemplate": "note://{id}" }],
    })
}

/// Responds as a server with this catalog. For clients of the stateless protocol, the members of
/// the catalog's `modern` replace those of the same name.
pub fn respond_from_catalog(catalog: &Value, received: &ReceivedRequest) -> Response {
    let request = received.json();
    let era = if received.header("mcp-protocol-version") == Some(MODERN) {
        MODERN
    } else {
        LEGACY
    };
    if !catalog["eras"].as_array().unwrap().contains(&json!(era)) {
        return reply(400, "text/plain", "not this version");
    }
    let mut catalog = catalog.clone();
    if era == MODERN
        && let Some(changes) = catalog.get("modern").cloned()
    {
        catalog = merged(catalog, &changes);
    }
    let greeting = json!({ "capabilities": { "tools": {}, "prompts": {}, "resources": {} }, "instructions": catalog["instructions"] });
    let key = match request["method"].as_str().unwrap_or_default() {
        "initialize" => {
            return received.result(merged(greeting, &json!({ "protocolVersion": LEGACY })));
        }
        "server/discover" => {
            return received.result(merged(greeting, &json!({ "supportedVersions": [MODERN] })));
        }
        "tools/list" => "tools",
        "prompts/list" => "prompts",
        "resources/templates/list" => "resourceTemplates",
        _ => return default_response(received),
    };
    let start: usize = match request["params"]["cursor"].as_str() {
        Some(cursor) => cursor.parse().unwrap(),
        None => 0,
    };
    let remaining = &catalog[key].as_array().unwrap()[start..];
    let mut page = json!({ key: remaining[..remaining.len().min(PAGE_SIZE)] });
    if remaining.len() > PAGE_SIZE {
        page["nextCursor"] = json!((start + PAGE_SIZE).to_string());
    }
    received.result(page)
}

/// An environment whose server names `s.lock.json`.
pub struct PinnedEnv {
    pub env: TestEnv,
    pub catalog: Arc<Mutex<Value>>,
}

impl PinnedEnv {
    pub async fn before_pinning(policy: &str) -> Self {
        let mut env = TestEnv::new(policy).await;
        let catalog = Arc::new(Mutex::new(default_catalog()));
        let served = catalog.clone();
        env.upstream
            .respond_with(move |received| respond_from_catalog(&served.lock(), received));
        env.config["servers"]["s"]["pins"] = json!("s.lock.json");
        env.save();
        Self { env, catalog }
    }

    pub async fn new(policy: &str) -> Self {
        let pinned = Self::before_pinning(policy).await;
        pinned.pin().await;
        pinned
    }

    pub async fn with_tools(policy: &str, tools: Value) -> Self {
        let pinned = Self::before_pinning(policy).await;
        pinned.set("/tools", tools);
        pinned.pin().await;
        pinned
    }

    pub async fn pin(&self) -> String {
        stdout_of(&self.env, &["pin", "--yes", "--by", "synthetic-reviewer"]).await
    }

    pub async fn pin_answering(&self, input: &str) -> CommandOutput {
        let mut typed = tempfile::tempfile().unwrap();
        typed.write_all(input.as_bytes()).unwrap();
        typed.rewind().unwrap();
        let mut command = self.env.command(&["pin"]);
        command.stdin(typed).env("USER", "synthetic-login");
        CommandOutput::of(command).await
    }

    /// Starts a gateway, and returns it with an agent once it has checked the server's pins.
    pub async fn serve(&self) -> (GatewayProcess, Agent) {
        let gateway = self.env.start().await;
        let agent = self.env.agent(&gateway, json!({}));
        assert_eq!(agent.call_reason("work").await, "ok");
        (gateway, agent)
    }

    pub fn set(&self, pointer: &str, value: Value) {
        *self.catalog.lock().pointer_mut(pointer).unwrap() = value;
    }

    pub fn add(&self, key: &str, entry: Value) {
        self.catalog.lock()[key].as_array_mut().unwrap().push(entry);
    }

    pub fn lock_text(&self) -> String {
        self.env.read("s.lock.json")
    }

    pub fn lock(&self) -> Value {
        serde_json::from_str(&self.lock_text()).unwrap()
    }

    /// Returns the tool of each call that reached the server.
    pub fn called(&self) -> Vec<Value> {
        let mut tools = Vec::new();
        for request in self.env.upstream.received_requests() {
            let message = request.json();
            if message["method"] == "tools/call" {
                tools.push(message["params"]["name"].clone());
            }
        }
        tools
    }
}

/// Returns the names on all pages of a list.
pub async fn listed_names(agent: &Agent, method: &str, key: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut params = json!({});
    loop {
        let page = agent.modern(method, params).fetch().await.json()["result"].take();
        names.extend(
            strings_at(&page[key], "name")
                .into_iter()
                .map(str::to_owned),
        );
        let Some(cursor) = page.get("nextCursor") else {
            return names;
        };
        params = json!({ "cursor": cursor });
    }
}

/// Returns a free address, for a command that must know its port beforehand. Other tests use only
/// 127.0.0.1, so they cannot take it meanwhile.
pub fn free_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.2:0")
        .unwrap()
        .local_addr()
        .unwrap()
}
