//! Policies and calls for the tests of approvals, budgets, blocks and handles.

use serde_json::{Value, json};

use super::*;

pub const DAILY: &str = "budgets: [{ name: daily, tools: pay, sum: args.amount, max: 300000, window: 24h, per: [user] }]";

pub const MANAGERS: &str = "approvers: { roles: [manager] }";

pub const REPORTS: &str = "handles:
  - name: report
    issued_by: start_cohort_report
    result: task_id
    used_by: get_cohort_report
    argument: args.task_id
";

/// Returns a policy that allows everything, but requires approval, with these `settings`, for a
/// payment above 10,000.
pub fn approval_policy(settings: &str) -> String {
    format!(
        r#"rules:
  - {{ name: all, effect: allow, tools: "*", prompts: "*", resources: "*" }}
  - {{ name: large, effect: require_approval, tools: "pay*", when: {{ args.amount: {{ gt: 10000 }} }}, {settings} }}
"#
    )
}

pub fn allow_all_with(more: &str) -> String {
    format!("{ALLOW_ALL}\n{more}")
}

pub async fn pay(agent: &Agent, amount: u32) -> TestResponse {
    agent.call("pay", json!({ "amount": amount })).await
}

/// Calls `pay` with arguments spelled exactly so.
pub async fn pay_raw(agent: &Agent, arguments: &str) -> TestResponse {
    let body = format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{"name":"pay","arguments":{arguments}}}}}"#
    );
    agent
        .raw(body)
        .header("mcp-protocol-version", LEGACY)
        .fetch()
        .await
}

/// Returns the id of the approval request that a call waits for.
#[track_caller]
pub fn pending_approval_id(response: TestResponse) -> String {
    assert_eq!(response.reason(), "approval_pending");
    string_of(&response.refusal()["approval_id"])
}

/// Calls `tool` with an amount of 1 until a call ends with `reason`.
pub async fn until_paid_call_reason(agent: &Agent, tool: &str, reason: &str) {
    let call = async || agent.call(tool, json!({ "amount": 1 })).await.reason();
    eventually(reason, async || (call().await == reason).then_some(())).await;
}

pub async fn get_report(agent: &Agent, task: Value) -> TestResponse {
    agent
        .call("get_cohort_report", json!({ "task_id": task }))
        .await
}
