//! Strict JSON, `Message::read` and the skimmer, each against serde_json's reading.
#![no_main]

#[allow(dead_code, reason = "the SSE checks are another target's")]
#[path = "../../../gateway/wire/tests/wire/oracle.rs"]
mod oracle;

use mcp_pep_wire::json::{Depth, Document, Value};
use mcp_pep_wire::{Message, Method, Subject};
use serde_json::Value as Json;

/// The input is also read inside these, so that it reaches the code behind the envelope's checks.
const FRAMES: [(&str, &str); 6] = [
    (
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":"#,
        "}",
    ),
    (
        r#"{"jsonrpc":"2.0","id":1,"method":"resources/read","params":"#,
        "}",
    ),
    (
        r#"{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":"#,
        "}}",
    ),
    (
        r#"{"jsonrpc":"2.0","id":1,"method":"completion/complete","params":{"argument":{"name":"a"},"ref":"#,
        "}}",
    ),
    (r#"{"jsonrpc":"2.0","id":1,"result":"#, "}"),
    (r#"{"jsonrpc":"2.0","#, "}"),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sizes: Vec<_> = bytes
        .iter()
        .rev()
        .take(3)
        .map(|byte| usize::from(byte % 8))
        .collect();
    oracle::check_skim_chunking(bytes, &sizes);
    check(bytes);
    let (before, after) = FRAMES[bytes.len() % FRAMES.len()];
    check(&[before.as_bytes(), bytes, after.as_bytes()].concat());
});

fn check(bytes: &[u8]) {
    let Some((document, json)) = oracle::check_json(bytes) else {
        return;
    };
    let root = document.root();
    oracle::check_skim(root, &json);
    let shallow = Document::parse(
        bytes,
        Depth {
            limit: 64,
            indexed: 1,
        },
    )
    .unwrap();
    let outline = |root: Value<'_>| {
        root.members()
            .map(|(_, value)| value)
            .chain(root.elements())
            .map(Value::span)
            .collect::<Vec<_>>()
    };
    assert_eq!(outline(shallow.root()), outline(root));
    if let Ok(message) = Message::read(root) {
        check_message(&message, &json);
    }
}

/// The member that a server which ignores letter case would bind. There may be only one.
fn loosely<'a>(object: &'a Json, name: &str) -> &'a Json {
    let members = object.as_object().into_iter().flatten();
    let mut found = members.filter(|(key, _)| key.to_uppercase() == name.to_uppercase());
    let first = found.next().map_or(&Json::Null, |(_, value)| value);
    assert!(found.next().is_none());
    first
}

fn check_message(message: &Message<'_>, json: &Json) {
    let parsed =
        |value: Option<Value<'_>>| value.map_or(Json::Null, |value| value.raw().parse().unwrap());
    assert_eq!(loosely(json, "jsonrpc"), "2.0");
    assert!(message.task_ids.iter().all(|id| id.text().is_some()));
    if message.method == Method::Reply {
        return assert!(loosely(json, "method").is_null());
    }
    assert_eq!(loosely(json, "method"), &*message.method_name);
    assert_eq!(loosely(json, "id"), &parsed(message.id));
    assert!(
        message.id.is_some()
            || message.method.is_notification()
            || message.method == Method::Extension
    );
    let params = loosely(json, "params");
    match &message.subject {
        Subject::Tool(name) | Subject::Prompt(name) => {
            assert_eq!(loosely(params, "name"), name.trim());
            assert_eq!(loosely(params, "arguments"), &parsed(message.arguments));
        }
        Subject::Resource(uri) => assert_eq!(loosely(params, "uri"), uri.trim()),
        Subject::Task(task) => assert_eq!(loosely(params, "taskId"), task.trim()),
        Subject::Resources(uris) => {
            let listed = loosely(loosely(params, "notifications"), "resourceSubscriptions");
            let listed = listed.as_array().into_iter().flatten().map(Json::as_str);
            assert!(listed.eq(uris.iter().map(|uri| Some(&**uri))));
        }
        Subject::PromptArgument { prompt, .. } => {
            assert_eq!(loosely(loosely(params, "ref"), "name"), &**prompt)
        }
        Subject::TemplateArgument { template, .. } => {
            assert_eq!(loosely(loosely(params, "ref"), "uri"), &**template);
        }
        Subject::Nothing => {
            assert!(!matches!(
                &*message.method_name,
                "tools/call" | "prompts/get" | "resources/read"
            ));
        }
    }
}
