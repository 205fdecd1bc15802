//! The walk-through of the endpoint, which serves both servers at one URL.

use mcp_pep_policy::RefusalReason;
use serde_json::{Value, json};

use super::env::{DemoEnv, ENDPOINT_NAME};
use super::report::Report;

pub(super) async fn run(report: &mut Report, env: &DemoEnv) -> anyhow::Result<()> {
    let url = env.url(ENDPOINT_NAME);
    let token = env
        .token("tutor", ENDPOINT_NAME, "patient/Patient.r")
        .await?;
    report.heading(&format!("8. One URL serves both servers: {url}"))?;

    let list = env.list_tools(&url, &token).await?;
    let tools = list.message.pointer("/result/tools");
    let tools = tools.and_then(Value::as_array).into_iter().flatten();
    let names: Vec<_> = tools
        .filter_map(|tool| tool.get("name")?.as_str())
        .collect();
    let examples = ["health__get_patient", "finance__issue_payment"];
    report.line(
        examples.iter().all(|example| names.contains(example)),
        ["list the tools", &list.status.to_string(), list.reason()],
        &format!("{} tools: {}, …", names.len(), examples.join(", ")),
    )?;

    for (patient, reason) in [
        ("p-001", "done"),
        ("p-002", RefusalReason::PolicyDenied.name()),
    ] {
        let arguments = json!({ "patient_id": patient });
        let reply = env
            .call(&url, Some(&token), "health__get_patient", &arguments)
            .await?;
        let step = format!("read {patient} with health__get_patient");
        report.expect(&step, &reply, 200, reason)?;
    }
    Ok(())
}
