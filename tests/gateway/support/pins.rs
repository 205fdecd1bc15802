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

/// What `modern` holds replaces the rest for clients of the stateless protocol.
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
    let changes = catalog
        .get("modern")
        .filter(|_| era == MODERN)
        .cloned()
        .unwrap_or(json!({}));
    let catalog = merged(catalog.clone(), &changes);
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
    let start: usize = request["params"]["cursor"]
        .as_str()
        .map_or(0, |cursor| cursor.parse().unwrap());
    let entries = &catalog[key].as_array().unwrap()[start..];
    let next = (entries.len() > PAGE_SIZE).then(|| (start + PAGE_SIZE).to_string());
    received.result(merged(
        json!({ key: entries[..entries.len().min(PAGE_SIZE)] }),
        &json!({ "nextCursor": next }),
    ))
}

/// An environment whose server names `s.lock.json`.
pub struct PinnedEnv {
    pub env: TestEnv,
    pub catalog: Arc<Mutex<Value>>,
}

impl PinnedEnv {
    pub async fn before_pinning(policy: &str) -> Self {
        let (mut env, catalog) = (
            TestEnv::new(policy).await,
            Arc::new(Mutex::new(default_catalog())),
        );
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
        typed
            .write_all(input.as_bytes())
            .and_then(|()| typed.rewind())
            .unwrap();
        let mut command = self.env.command(&["pin"]);
        command.stdin(typed).env("USER", "synthetic-login");
        CommandOutput::of(command).await
    }

    /// A running gateway that has had its first look at the server, and an agent of it.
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

    /// The tools of the calls that reached the server.
    pub fn called(&self) -> Vec<Value> {
        let requests = self
            .env
            .upstream
            .received_requests()
            .into_iter()
            .map(|received| received.json());
        requests
            .filter(|sent| sent["method"] == "tools/call")
            .map(|sent| sent["params"]["name"].clone())
            .collect()
    }
}

/// The names on all pages of a list.
pub async fn listed_names(agent: &Agent, method: &str, key: &str) -> Vec<String> {
    let (mut names, mut params) = (Vec::new(), json!({}));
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

/// An address that is free, for a command that must know its port beforehand. Other tests use only
/// 127.0.0.1, so they cannot take it meanwhile.
pub fn free_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.2:0")
        .unwrap()
        .local_addr()
        .unwrap()
}
