//! `results:` on every road by which something comes back.

mod audit_commands;
mod canary;
mod commands;
mod late_results;
mod records;
mod streams;

use serde_json::{Value, json};

use crate::support::*;

const SSN: &str = "078-05-1120";
const ADDRESS: &str = "canary.bird@example.com";

/// `chart` must return the chart that was asked for, and loses `ssn`. `open` is not judged.
const CHARTS: &str = "results:
  - { name: right-chart, tools: chart, require: { result.id: { eq: { ref: args.id } } } }
  - { name: no-ssn, tools: chart, remove: [result..ssn], redact: [email] }
";

fn chart(id: &str) -> Value {
    tool_result(&json!({ "id": id, "ssn": SSN, "mail": ADDRESS }))
}

fn edited_chart(id: &str) -> Value {
    tool_result(&json!({ "id": id, "mail": "[REDACTED:email]" }))
}

fn chart_call(id: &str) -> Value {
    json!({ "name": "chart", "arguments": { "id": id } })
}

#[track_caller]
fn assert_withheld(response: &TestResponse, rule: Option<&str>) {
    assert_eq!(response.status, 200);
    assert_has(
        &response.refusal(),
        json!({ "reason": "result_denied", "sent": true, "action": "stop", "rule": rule }),
    );
    assert_eq!(response.json()["id"], 1);
    assert!(!response.body.contains(SSN), "{response:?}");
}
