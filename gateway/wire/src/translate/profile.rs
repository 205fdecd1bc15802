//! What a client says of itself: once in `initialize`, or in the `_meta` of each request.

use super::{CLIENT_CAPABILITIES, TASKS_EXTENSION};
use crate::json::{Depth, Document, Kind, ObjectWriter, Splices, Value, write_canonical};
use crate::{Message, Method};

/// A profile travels in a session's id, so it must fit in a header.
const MAX_CAPABILITIES_BYTES: usize = 1500;
const MAX_NAME_CHARS: usize = 64;
/// With these capabilities, a server may send requests to the client.
const SERVER_REQUESTS: [&str; 3] = ["elicitation", "sampling", "roots"];

/// A client's capabilities and its `clientInfo`, each as one line of JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientProfile {
    pub capabilities: String,
    pub info: String,
}

impl Default for ClientProfile {
    fn default() -> Self {
        Self {
            capabilities: "{}".into(),
            info: info_of(None),
        }
    }
}

impl ClientProfile {
    /// Reads an `initialize` or a stateless request. Capabilities that do not fit are left out.
    pub fn of(message: &Message<'_>) -> Self {
        let capabilities = match message.method {
            Method::Initialize => message.params.and_then(|params| params.get("capabilities")),
            _ => message.meta.and_then(|meta| meta.get(CLIENT_CAPABILITIES)),
        };
        Self {
            capabilities: capabilities
                .and_then(|capabilities| canonical_capabilities(capabilities.raw()))
                .unwrap_or("{}".into()),
            info: info_of(message.client_info()),
        }
    }

    /// The same client as a server of the other revision is told of it. The two forms of tasks differ.
    pub fn without_tasks(&self) -> Self {
        self.without(&[])
    }

    /// The same client, for a server that must ask it nothing.
    pub fn without_server_requests(&self) -> Self {
        self.without(&SERVER_REQUESTS)
    }

    fn without(&self, names: &[&str]) -> Self {
        let bytes = self.capabilities.as_bytes();
        let Ok(document) = Document::parse(bytes, Depth::indexed(2)) else {
            return Self::default();
        };
        let mut splices = Splices::default();
        splices.retain_and_edit_members(document.root(), |splices, name, value| {
            if name == "extensions" {
                splices.retain_members(value, |extension| extension != TASKS_EXTENSION);
            }
            name != "tasks" && !names.contains(&name)
        });
        Self {
            capabilities: String::from_utf8_lossy(&splices.apply(bytes)).into_owned(),
            info: self.info.clone(),
        }
    }

    /// The `params` of an `initialize` that proposes `version`.
    pub fn initialize_params(&self, version: &str) -> String {
        let mut params = ObjectWriter::default();
        params
            .text("protocolVersion", version)
            .json("capabilities", &self.capabilities)
            .json("clientInfo", &self.info);
        params.finish()
    }
}

/// Returns the capabilities in one spelling. If they are too long, the longest are left out.
fn canonical_capabilities(capabilities: &str) -> Option<String> {
    let document = Document::parse(capabilities.as_bytes(), Depth::whole(Depth::MAX)).ok()?;
    if document.root().kind() != Kind::Object {
        return None;
    }
    let mut members = Vec::new();
    for (name, value) in document.root().pairs() {
        let mut member = format!("{}:", name.raw());
        write_canonical(&mut member, value);
        members.push(member);
    }
    members.sort_by(|left, right| left.len().cmp(&right.len()).then(left.cmp(right)));
    let mut length = 0;
    members.retain(|member| {
        length += member.len() + 1;
        length <= MAX_CAPABILITIES_BYTES
    });
    Some(format!("{{{}}}", members.join(",")))
}

fn info_of(info: Option<Value<'_>>) -> String {
    let mut kept = ObjectWriter::default();
    for key in ["name", "version"] {
        let text = info.and_then(|info| info.get(key)?.text());
        let text = text.unwrap_or("unknown".into());
        kept.text(key, &text.chars().take(MAX_NAME_CHARS).collect::<String>());
    }
    kept.finish()
}
