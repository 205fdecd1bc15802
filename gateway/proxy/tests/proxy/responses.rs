//! What a caller gets of a response that must be inspected.

use serde_json::{Value, json};

use crate::mock::{MockUpstream, Script};
use crate::support::{Reply, TestEnv, allowed_call, stateless_request};

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

/// Returns a response with tools that the policy allows, denies and does not name.
fn all_tools() -> String {
    let tools = ["erase", "read", "named-by-no-rule", "pay"].map(tool);
    json!({ "jsonrpc": "2.0", "id": 1, "result": { "tools": tools } }).to_string()
}

async fn list_tools(content_type: &'static str, upstream_body: String) -> Reply {
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::start(&env, Script::Raw(content_type, upstream_body));
    let client = env.connect(&upstream);
    let reply = client
        .send(stateless_request("tools/list", json!({})))
        .await;
    assert_eq!(upstream.unread_requests(), 1, "{}", reply.text);
    reply
}

#[tokio::test]
async fn a_list_has_only_the_tools_that_the_caller_may_use() {
    let reply = list_tools(JSON, all_tools()).await;

    let tools = &reply.json()["result"]["tools"];
    assert_eq!(*tools, json!([tool("read"), tool("pay")]));
}

#[tokio::test]
async fn a_list_in_an_event_stream_is_filtered_too() {
    let reply = list_tools(EVENT_STREAM, format!("data: {}\n\n", all_tools())).await;

    let data = reply
        .text
        .lines()
        .find_map(|line| line.strip_prefix("data:"));
    let message: Value = serde_json::from_str(data.expect(&reply.text)).unwrap();
    assert_eq!(
        message["result"]["tools"],
        json!([tool("read"), tool("pay")])
    );
}

#[tokio::test]
async fn a_list_that_cannot_be_parsed_is_not_relayed() {
    let whole = all_tools();
    let cut_short = whole.strip_suffix('}').unwrap().to_owned();
    let with_trailing_text = format!("{whole} and more");
    let with_trailing_comma = whole.replace("}]", "},]");

    for body in [cut_short, with_trailing_text, with_trailing_comma] {
        let reply = list_tools(JSON, body.clone()).await;
        reply.assert_refused("upstream_unavailable");
        assert!(!reply.text.contains("erase"), "{}", reply.text);

        let reply = list_tools(EVENT_STREAM, format!("data: {body}\n\n")).await;
        assert!(!reply.text.contains("erase"), "{}", reply.text);
    }
}

#[tokio::test]
async fn a_long_result_that_needs_no_edit_is_relayed_byte_for_byte() {
    let text = "x".repeat(1 << 20);
    let body =
        format!(r#"{{ "jsonrpc":"2.0", "id":1, "result":{{"content":[{{"text":"{text}"}}]}} }}"#);
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::start(&env, Script::Raw(JSON, body.clone()));
    let client = env.connect(&upstream);

    let reply = client.send(allowed_call()).await;

    assert!(
        reply.text == body,
        "{} bytes were relayed",
        reply.text.len()
    );
}
