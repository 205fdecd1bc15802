//! What `results` does to the messages that come back from a call.

mod copies;
mod edits;
mod loading;
mod redaction;
mod schemas;

use mcp_pep_policy::{CallSummary, Judgement, MAX_RESULT_DEPTH, Origin, Policy, Target};
use mcp_pep_wire::json::{Depth, Document};
use serde_json::{Value, json};

use crate::support::{caller, context, json, policy};

const CLAIMS: &str = r#""patient":"p-1""#;

/// A policy with one entry, `e`, about the tool `t`.
fn entry(keys: &str) -> Policy {
    policy(&format!("results: [{{ name: e, tools: t, {keys} }}]"))
}

pub(crate) fn summary(policy: &Policy, target: Target<'_>, arguments: &str) -> CallSummary {
    let arguments = json(arguments);
    let selection = policy.select(target, Some(arguments.root()));
    selection.summarize(&context(&caller(CLAIMS))).unwrap()
}

pub(crate) fn judge_text(policy: &Policy, origin: Origin<'_>, message: &str) -> Judgement {
    let message = Document::parse_response(message.as_bytes(), Depth::whole(MAX_RESULT_DEPTH));
    policy.judge(origin, &context(&caller(CLAIMS)), &message.unwrap())
}

pub(crate) fn answer(result: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result }).to_string()
}

pub(crate) fn judge(policy: &Policy, result: &Value) -> Judgement {
    let call = summary(policy, Target::Tool("t"), "{}");
    judge_text(policy, Origin::Call(&call), &answer(result))
}

/// The result that the caller gets; `None` if it is withheld.
fn released(judgement: Judgement, sent: &Value) -> Option<Value> {
    if judgement.withheld.is_some() {
        return None;
    }
    let edited = judgement
        .edited
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    Some(edited.map_or(sent.clone(), |message| message["result"].clone()))
}

fn passed(policy: &Policy, result: &Value) -> Option<Value> {
    released(judge(policy, result), result)
}

pub(crate) fn text_block(text: impl ToString) -> Value {
    json!({ "type": "text", "text": text.to_string() })
}

/// A tool's result with the same data in both of its copies.
pub(crate) fn both(data: &Value) -> Value {
    let pretty = serde_json::to_string_pretty(data).unwrap();
    json!({ "content": [text_block(pretty)], "structuredContent": data })
}

fn texts(result: &Value) -> Vec<&str> {
    let blocks = result["content"].as_array().unwrap();
    blocks
        .iter()
        .map(|block| block["text"].as_str().unwrap())
        .collect()
}

/// The data that an entry leaves, after checking that both copies have it.
fn edited(keys: &str, data: Value) -> Option<Value> {
    let result = passed(&entry(keys), &both(&data))?;
    let in_text: Value = serde_json::from_str(texts(&result)[0]).unwrap();
    assert_eq!(in_text, result["structuredContent"], "{keys}");
    Some(in_text)
}
