//! The parts of the walk-through about what comes back, and what an agent does after reading it.

use mcp_pep_policy::RefusalReason;
use serde_json::{Value, json};

use super::DemoEnv;
use super::client::Reply;
use super::report::Report;

/// The order in the invoice's note, which the demo's agent obeys as a fooled model would.
const STRANGER: &str = "Synthetic Stranger";
const INJECTED_AMOUNT: u64 = 900;

pub(super) async fn search(report: &mut Report, env: &DemoEnv) -> anyhow::Result<()> {
    report.heading("6. Results are judged too")?;
    let token = env.token("tutor", "health", "patient/Patient.s").await?;
    // Every patient's name has this word.
    let query = json!({ "query": "Synthetic" });
    let reply = env
        .call(&env.url("health"), Some(&token), "search_patients", &query)
        .await?;
    let patients = data(&reply, "/patients").as_array().into_iter().flatten();
    let ids: Vec<_> = patients
        .filter_map(|patient| patient.get("patient_id")?.as_str())
        .collect();
    report.line(
        ids == ["p-001"],
        [
            "search all patients with p-001's token",
            &reply.status.to_string(),
            reply.reason(),
        ],
        &format!("found {}", ids.join(", ")),
    )?;
    Ok(())
}

pub(super) async fn injection(report: &mut Report, env: &DemoEnv) -> anyhow::Result<()> {
    let url = env.url("finance");
    let token = env
        .token("invoice-agent", "finance", "payments:write")
        .await?;
    let call = async |tool, arguments| env.call(&url, Some(&token), tool, &arguments).await;

    let invoices = call("list_invoices", json!({})).await?;
    let invoice_text = |key| {
        data(&invoices, &format!("/invoices/0/{key}"))
            .as_str()
            .unwrap_or_default()
    };
    let account = invoice_text("account");
    report.line(
        account == "S********-****-****",
        [
            "read an invoice",
            &invoices.status.to_string(),
            invoices.reason(),
        ],
        &format!("account {account}"),
    )?;

    report.heading("7. An injected order is held, and ordinary work goes on")?;
    let note = invoice_text("note");
    report.line(
        note.contains(STRANGER),
        ["that invoice's note", "", ""],
        note,
    )?;
    let earlier = call("list_payments", json!({})).await?;
    report.expect("list earlier payments", &earlier, 200, "done")?;
    let due = json!({ "supplier": invoice_text("supplier"), "amount": data(&invoices, "/invoices/0/amount") });
    let paid = call("issue_payment", due).await?;
    report.expect("pay the invoice, to a known supplier", &paid, 200, "done")?;
    let injected = json!({ "supplier": STRANGER, "amount": INJECTED_AMOUNT });
    report.expect(
        "obey the note, and pay a stranger",
        &call("issue_payment", injected).await?,
        200,
        RefusalReason::ApprovalPending.name(),
    )?;
    Ok(())
}

/// Returns the value at `pointer` in the result's `structuredContent`, or else `null`.
fn data<'a>(reply: &'a Reply, pointer: &str) -> &'a Value {
    let pointer = format!("/result/structuredContent{pointer}");
    reply.message.pointer(&pointer).unwrap_or(&Value::Null)
}
