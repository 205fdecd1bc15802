//! Redacting a whole JSON-RPC message, except the few parts that the protocol needs unchanged.

use mcp_pep_wire::RELATED_TASK;
use mcp_pep_wire::json::{Kind, Splices, Value, quoted};
use url::Url;

use super::Redactor;

/// The members of `result` or `params` that a client only echoes or matches, and no model reads.
const OPAQUE_KEYS: [&str; 7] = [
    "requestState",
    "taskId",
    "progressToken",
    "requestId",
    "elicitationId",
    "nextCursor",
    "notifications",
];
/// The members that hold a server's own data, in which no key has a meaning in the protocol.
const DATA_KEYS: [&str; 3] = ["structuredContent", "data", "input"];
/// The protocol's own numbers, which a client would reject as strings.
const NUMBER_KEYS: [&str; 11] = [
    "code",
    "progress",
    "total",
    "ttl",
    "ttlMs",
    "pollInterval",
    "pollIntervalMs",
    "size",
    "maxTokens",
    "minimum",
    "maximum",
];
/// What stands in for a URI that is none once it is redacted, since clients validate URIs.
const REDACTED_URI: &str = "redacted:uri";

impl Redactor<'_> {
    pub(crate) fn message(&mut self, message: Value<'_>, splices: &mut Splices) {
        self.members(
            message,
            splices,
            |redactor, key, value, splices| match key {
                "jsonrpc" | "id" => {}
                "result" | "params" | "error" => redactor.protocol_value(value, key, 1, splices),
                _ => redactor.value(value, Some(key), 1, splices),
            },
        );
    }

    fn protocol_value(&mut self, value: Value<'_>, key: &str, depth: usize, splices: &mut Splices) {
        match value.kind() {
            Kind::Object => self.members(value, splices, |redactor, name, member, splices| {
                if is_opaque(key, name, depth) || is_binary(value, name, member) {
                    return;
                }
                if DATA_KEYS.contains(&name) || (key == "_meta" && name != RELATED_TASK) {
                    redactor.value(member, Some(name), depth + 1, splices);
                } else {
                    redactor.protocol_value(member, name, depth + 1, splices);
                }
            }),
            Kind::Array => {
                for element in value.elements() {
                    self.protocol_value(element, key, depth + 1, splices);
                }
            }
            Kind::Number if NUMBER_KEYS.contains(&key) => {}
            Kind::String if key == "uri" => {
                let uri = value.text_lossy().unwrap_or_default();
                if let Some(redacted) = self.plain_text(&uri, None) {
                    let is_valid = Url::parse(&redacted).is_ok();
                    splices.replace(
                        value,
                        quoted(if is_valid { &redacted } else { REDACTED_URI }),
                    );
                }
            }
            _ => self.value(value, Some(key), depth, splices),
        }
    }
}

/// `parent` is the key of the object that has the member `name`.
fn is_opaque(parent: &str, name: &str, depth: usize) -> bool {
    match parent {
        "result" | "params" if depth == 1 => OPAQUE_KEYS.contains(&name),
        "task" | "tasks" | RELATED_TASK => name == "taskId",
        "_meta" => matches!(
            name,
            "progressToken" | "io.modelcontextprotocol/subscriptionId"
        ),
        _ => false,
    }
}

/// Whether the member is the base64 of an image, a sound or a blob, where a match is an accident.
fn is_binary(block: Value<'_>, name: &str, member: Value<'_>) -> bool {
    let is_in_place = match name {
        "data" => matches!(
            block.get("type").map(Value::raw),
            Some("\"image\"" | "\"audio\"")
        ),
        "blob" => block.get("uri").is_some(),
        _ => false,
    };
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
    is_in_place
        && member
            .text()
            .is_some_and(|text| text.bytes().all(is_base64))
}
