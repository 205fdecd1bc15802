//! A canary in every position, encoding and chunking of an answer never reaches the client.

use std::convert::Infallible;

use axum::body::Body;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::*;

/// Where the canary goes in a message.
const MARK: &str = "MARK";
/// No encoding here changes these letters, so they show a leak however the rest is spelled.
const TRACE: &str = "zqzq";
const CANARY: &str = "ann.zqzq@example.com";

/// The messages of a response, each with the mark in one place. The last is the answer.
fn positions() -> Vec<Vec<Value>> {
    let text = json!({ "type": "text", "text": MARK });
    let results = [
        json!({ "content": [text] }),
        json!({ "content": [text], "isError": true }),
        json!({ "content": [{ "type": "resource", "resource": { "uri": "a://b", "text": MARK } }] }),
        json!({ "content": [{ "type": "resource_link", "uri": "a://b", "name": "n", "description": MARK }] }),
        json!({ "content": [{ "type": "text", "text": "", "annotations": { "note": MARK }, "_meta": { "a": MARK } }] }),
        json!({ "content": [{ "type": "image", "mimeType": "image/png", "data": MARK }] }),
        json!({ "content": [], "structuredContent": { "a": [{ "b": MARK }] } }),
        json!({ "content": [], "structuredContent": { MARK: 1 } }),
        json!({ "content": [], "structuredContent": { "requestState": MARK } }),
        json!({ "content": [], "_meta": { "a": MARK } }),
        json!({ "content": [], "toolResult": MARK }),
        json!({ "contents": [{ "uri": "a://b", "text": MARK }] }),
        json!({ "description": MARK, "messages": [{ "role": "user", "content": text }] }),
        json!({ "resultType": "task", "taskId": "t", "status": "working", "statusMessage": MARK }),
        json!({ "resultType": "input_required", "inputRequests": { "a": { "method": "elicitation/create", "params": { "message": MARK } } } }),
    ];
    let before = [
        json!({ "method": "notifications/progress", "params": { "progressToken": 1, "progress": 1, "message": MARK } }),
        json!({ "method": "notifications/message", "params": { "level": "info", "logger": MARK, "data": { "a": MARK } } }),
        json!({ "id": 7, "method": "sampling/createMessage", "params": { "systemPrompt": MARK, "messages": [{ "role": "user", "content": text }] } }),
        json!({ "id": 7, "method": "elicitation/create", "params": { "message": "m", "requestedSchema": { "properties": { "a": { "default": MARK } } } } }),
    ];
    let mut positions: Vec<_> = results
        .into_iter()
        .map(|result| vec![json!({ "result": result })])
        .collect();
    positions.push(vec![
        json!({ "error": { "code": 1, "message": MARK, "data": [MARK] } }),
    ]);
    positions.push(vec![json!({ "result": { "content": [] }, "extra": MARK })]);
    positions.extend(before.map(|message| vec![message, json!({ "result": { "content": [] } })]));
    positions
}

/// `text` with each character that is no letter or digit written by `escape`.
fn escaped(text: &str, escape: impl Fn(u32) -> String) -> String {
    let spell = |letter: char| {
        if letter.is_alphanumeric() {
            letter.into()
        } else {
            escape(letter.into())
        }
    };
    text.chars().map(spell).collect()
}

fn encoded(text: &str, layer: u8) -> String {
    let as_unicode = || escaped(text, |code| format!("\\u{code:04x}"));
    match layer {
        0 => json!({ "a": [text] }).to_string(),
        1 => format!(r#"["{}"]"#, as_unicode()),
        2 => format!(r#"Found: {{"a": "{}""#, as_unicode()),
        3 => format!("/find?q= {}", escaped(text, |code| format!("%{code:02X}"))),
        4 => format!("<p> {}", escaped(text, |code| format!("&#x{code:x};"))),
        _ => format!("{} {text} é", "padding ".repeat(5000)),
    }
}

#[derive(Clone, Debug)]
struct Planting {
    layers: Vec<u8>,
    is_stream: bool,
    is_legacy: bool,
    line_end: &'static str,
    chunk_sizes: Vec<usize>,
}

fn any_planting() -> impl Strategy<Value = Planting> {
    let layers = (
        prop::collection::vec(0..5u8, 0..3),
        prop::bool::weighted(0.1),
    );
    let line_end = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    (
        layers,
        any::<bool>(),
        any::<bool>(),
        line_end,
        prop::collection::vec(1..40usize, 0..30),
    )
        .prop_map(
            |((mut layers, is_long), is_stream, is_legacy, line_end, chunk_sizes)| {
                layers.extend(is_long.then_some(5));
                Planting {
                    layers,
                    is_stream,
                    is_legacy,
                    line_end,
                    chunk_sizes,
                }
            },
        )
}

impl Planting {
    fn response(&self, messages: &[Value], id: &Value) -> axum::response::Response {
        let text = self
            .layers
            .iter()
            .fold(format!(" {CANARY} "), |text, layer| encoded(&text, *layer));
        let is_stream = self.is_stream || messages.len() > 1;
        let mut body = String::new();
        for message in messages {
            let mut message = merged(json!({ "jsonrpc": "2.0" }), message);
            if message.get("method").is_none() {
                message["id"] = id.clone();
            }
            let pretty = serde_json::to_string_pretty(&message).unwrap();
            let planted = pretty.replace(
                &format!("\"{MARK}\""),
                &json!(text).to_string().replace('@', "\\u0040"),
            );
            if is_stream {
                let data = planted.replace('\n', "\ndata: ");
                body += &format!(": {CANARY}\nid: {CANARY}\nother: {CANARY}\ndata: {data}\n\n")
                    .replace('\n', self.line_end);
            } else {
                body += &planted;
            }
        }
        let mut rest = body.into_bytes();
        let mut chunks = Vec::new();
        for size in &self.chunk_sizes {
            chunks.push(Ok::<_, Infallible>(
                rest.drain(..rest.len().min(*size)).collect::<Vec<_>>(),
            ));
        }
        chunks.push(Ok(rest));
        let content_type = if is_stream {
            "text/event-stream"
        } else {
            "application/json"
        };
        reply(
            200,
            content_type,
            Body::from_stream(futures_util::stream::iter(chunks)),
        )
    }
}

#[tokio::test]
async fn a_canary_never_reaches_the_client() {
    let (env, gateway) = serve(&allow_all_with(
        "results: [{ name: mail, tools: judged, redact: email }]",
    ))
    .await;
    let agent = env.agent(&gateway, json!({}));
    let mut runner = TestRunner::deterministic();
    for messages in positions() {
        for _ in 0..12 {
            let planting = any_planting().new_tree(&mut runner).unwrap().current();
            let (served, sent) = (planting.clone(), messages.clone());
            env.upstream
                .respond_with(move |received| served.response(&sent, &received.json()["id"]));
            let ask = if planting.is_legacy {
                Agent::legacy
            } else {
                Agent::modern
            };
            let call = async |tool| {
                ask(&agent, "tools/call", json!({ "name": tool }))
                    .fetch()
                    .await
                    .body
            };

            assert!(
                call("open").await.contains(TRACE),
                "it was not planted: {messages:?} {planting:?}"
            );
            let body = call("judged").await;
            assert!(
                !body.contains(TRACE) && body.contains("REDACTED"),
                "{messages:?} {planting:?}: {body:.2000}"
            );
        }
    }
}
