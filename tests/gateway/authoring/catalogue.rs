//! An upstream whose definitions a test can change, and a gateway that is pinned to it.

use std::io::{Seek, Write};
use std::sync::Arc;

use axum::response::Response;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::audit::trail::printed;
use crate::support::*;

const PAGE_SIZE: usize = 2;

pub fn tool(name: &str, schema: Value) -> Value {
    json!({ "name": name, "description": format!("Does {name}."), "inputSchema": merged(json!({ "type": "object" }), &schema) })
}

pub fn usual_catalogue() -> Value {
    let read_only = json!({ "annotations": { "readOnlyHint": true } });
    let payment = json!({ "amount": { "type": "number" }, "memo": { "type": "string" } });
    json!({
        "eras": [LEGACY, MODERN],
        "instructions": "Be brief.",
        "tools": [
            merged(tool("look", json!({})), &read_only),
            tool("pay", json!({ "properties": payment, "required": ["amount"] })),
            tool("work", json!({})),
        ],
        "prompts": [{ "name": "greet", "description": "Greets.", "arguments": [{ "name": "who", "required": true }] }],
        "resourceTemplates": [{ "name": "note", "uriTemplate": "note://{id}" }],
    })
}

/// What `modern` holds replaces the rest for clients of the stateless protocol.
pub fn answer_from(catalogue: &Value, seen: &Seen) -> Response {
    let request = seen.json();
    let era = if seen.header("mcp-protocol-version") == Some(MODERN) {
        MODERN
    } else {
        LEGACY
    };
    if !catalogue["eras"].as_array().unwrap().contains(&json!(era)) {
        return reply(400, "text/plain", "not this version");
    }
    let changes = catalogue
        .get("modern")
        .filter(|_| era == MODERN)
        .cloned()
        .unwrap_or(json!({}));
    let catalogue = merged(catalogue.clone(), &changes);
    let greeting = json!({ "capabilities": { "tools": {}, "prompts": {}, "resources": {} }, "instructions": catalogue["instructions"] });
    let key = match request["method"].as_str().unwrap_or_default() {
        "initialize" => {
            return seen.result(merged(greeting, &json!({ "protocolVersion": LEGACY })));
        }
        "server/discover" => {
            return seen.result(merged(greeting, &json!({ "supportedVersions": [MODERN] })));
        }
        "tools/list" => "tools",
        "prompts/list" => "prompts",
        "resources/templates/list" => "resourceTemplates",
        _ => return usual_answer(seen),
    };
    let start: usize = request["params"]["cursor"]
        .as_str()
        .map_or(0, |cursor| cursor.parse().unwrap());
    let entries = &catalogue[key].as_array().unwrap()[start..];
    let next = (entries.len() > PAGE_SIZE).then(|| (start + PAGE_SIZE).to_string());
    seen.result(merged(
        json!({ key: entries[..entries.len().min(PAGE_SIZE)] }),
        &json!({ "nextCursor": next }),
    ))
}

/// A world whose server names `s.lock.json`.
pub struct Pinned {
    pub world: World,
    pub catalogue: Arc<Mutex<Value>>,
}

impl Pinned {
    pub async fn before_pinning(policy: &str) -> Self {
        let (mut world, catalogue) = (
            World::new(policy).await,
            Arc::new(Mutex::new(usual_catalogue())),
        );
        let served = catalogue.clone();
        world
            .upstream
            .answer(move |seen| answer_from(&served.lock(), seen));
        world.config["servers"]["s"]["pins"] = json!("s.lock.json");
        world.save();
        Self { world, catalogue }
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
        printed(&self.world, &["pin", "--yes", "--by", "synthetic-reviewer"]).await
    }

    pub async fn pin_answering(&self, answer: &str) -> Ran {
        let mut typed = tempfile::tempfile().unwrap();
        typed
            .write_all(answer.as_bytes())
            .and_then(|()| typed.rewind())
            .unwrap();
        let mut command = self.world.command(&["pin"]);
        command.stdin(typed).env("USER", "synthetic-login");
        Ran::of(command).await
    }

    /// A running gateway that has had its first look at the server, and an agent of it.
    pub async fn serve(&self) -> (Process, Agent) {
        let gateway = self.world.start().await;
        let agent = self.world.agent(&gateway, json!({}));
        assert_eq!(agent.tries("work").await, "ok");
        (gateway, agent)
    }

    pub fn set(&self, pointer: &str, value: Value) {
        *self.catalogue.lock().pointer_mut(pointer).unwrap() = value;
    }

    pub fn add(&self, key: &str, entry: Value) {
        self.catalogue.lock()[key]
            .as_array_mut()
            .unwrap()
            .push(entry);
    }

    pub fn lock_text(&self) -> String {
        std::fs::read_to_string(self.world.path("s.lock.json")).unwrap()
    }

    pub fn lock(&self) -> Value {
        serde_json::from_str(&self.lock_text()).unwrap()
    }

    /// The tools of the calls that reached the server.
    pub fn called(&self) -> Vec<Value> {
        let requests = self
            .world
            .upstream
            .seen()
            .into_iter()
            .map(|seen| seen.json());
        requests
            .filter(|sent| sent["method"] == "tools/call")
            .map(|sent| sent["params"]["name"].clone())
            .collect()
    }
}

/// The names on all pages of a list.
pub async fn listed(agent: &Agent, method: &str, key: &str) -> Vec<String> {
    let (mut names, mut params) = (Vec::new(), json!({}));
    loop {
        let page = agent.modern(method, params).answer().await.json()["result"].take();
        names.extend(each_text(&page[key], "name").into_iter().map(str::to_owned));
        let Some(cursor) = page.get("nextCursor") else {
            return names;
        };
        params = json!({ "cursor": cursor });
    }
}

/// What a command that must fail says.
pub async fn failure(world: &World, arguments: &[&str]) -> String {
    let ran = world.run(arguments).await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    ran.stderr
}

/// An address that is free, for a command that must know its port beforehand. Other tests use only
/// 127.0.0.1, so they cannot take it meanwhile.
pub fn free_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.2:0")
        .unwrap()
        .local_addr()
        .unwrap()
}
