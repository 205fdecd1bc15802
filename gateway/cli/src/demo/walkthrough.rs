//! The walk-through. Every row is a real call, checked against what should happen.

use std::io::Write;

use mcp_pep_policy::RefusalReason;
use serde_json::{Value, json};

use super::DemoEnv;
use super::pending::{self, PendingPayment, payment};
use super::report::Report;
use super::{endpoint, results};
use crate::output::{counted, stdout};

/// This is more than the finance policy's burst, with room for what it earns back meanwhile.
const MAX_LOOP_CALLS: usize = 200;

/// Makes the calls, and returns how many answers were not as expected. The large payment is left
/// waiting unless `approves` is set.
pub(super) async fn run(env: &DemoEnv, approves: bool) -> anyhow::Result<(usize, PendingPayment)> {
    let mut report = Report::default();
    writeln!(
        stdout(),
        "mcp-pep is at {}, before two unmodified MCP servers. All data is synthetic.\n",
        env.gateway_url
    )?;
    report.column_headings()?;
    let reader = env.token("tutor", "health", "patient/Patient.r").await?;
    scopes(&mut report, env, &reader).await?;
    patients(&mut report, env, &reader).await?;
    let payer_token = env
        .token("payments-agent", "finance", "payments:write")
        .await?;
    let pending = payments(&mut report, env, &payer_token).await?;
    rate_limits(&mut report, env, &payer_token).await?;
    credentials(&mut report, env, &payer_token).await?;
    results::search(&mut report, env).await?;
    results::injection(&mut report, env).await?;
    endpoint::run(&mut report, env).await?;
    if approves {
        approval(&mut report, env, &pending).await?;
    }
    match report.failures {
        0 => report.heading("Every call was answered as the policy says.")?,
        count => report.heading(&format!("{} (marked !!).", counted(count, "surprise")))?,
    }
    Ok((report.failures, pending))
}

async fn scopes(report: &mut Report, env: &DemoEnv, reader: &str) -> anyhow::Result<()> {
    let url = env.url("health");
    let own = json!({ "patient_id": "p-001" });
    let writer = env
        .token("tutor", "health", "patient/Patient.r patient/Observation.c")
        .await?;
    let lab = json!({ "patient_id": "p-001", "loinc_code": "4548-4", "value": 5.6 });

    report.heading("1. Each tool needs its scope")?;
    report.expect(
        "read p-001 with no token",
        &env.call(&url, None, "get_patient", &own).await?,
        401,
        RefusalReason::Unauthenticated.name(),
    )?;
    report.expect(
        "read p-001 with patient/Patient.r",
        &env.call(&url, Some(reader), "get_patient", &own).await?,
        200,
        "done",
    )?;
    let reply = env
        .call(&url, Some(reader), "record_lab_observation", &lab)
        .await?;
    let asked = reply
        .challenge
        .split(", ")
        .find(|part| part.starts_with("scope="))
        .unwrap_or_default();
    let as_expected = reply.status == 403 && asked == r#"scope="patient/Observation.c""#;
    report.line(
        as_expected,
        [
            "record a lab with that token",
            &reply.status.to_string(),
            reply.reason(),
        ],
        asked,
    )?;
    let reply = env
        .call(&url, Some(&writer), "record_lab_observation", &lab)
        .await?;
    report.expect(
        "record a lab with patient/Observation.c",
        &reply,
        200,
        "done",
    )?;
    Ok(())
}

async fn patients(report: &mut Report, env: &DemoEnv, reader: &str) -> anyhow::Result<()> {
    let url = env.url("health");
    report.heading("2. A token opens one patient, at one server")?;
    let reply = env
        .call(
            &url,
            Some(reader),
            "get_patient",
            &json!({ "patient_id": "p-002" }),
        )
        .await?;
    report.expect(
        "read p-002 with p-001's token",
        &reply,
        200,
        RefusalReason::PolicyDenied.name(),
    )?;
    let reply = env
        .call(
            &env.url("finance"),
            Some(reader),
            "list_payments",
            &json!({}),
        )
        .await?;
    Ok(report.expect(
        "the health token at the finance server",
        &reply,
        401,
        RefusalReason::Unauthenticated.name(),
    )?)
}

async fn payments(
    report: &mut Report,
    env: &DemoEnv,
    payer_token: &str,
) -> anyhow::Result<PendingPayment> {
    report.heading("3. Arguments are judged, however they are spelled")?;
    let mut pending = PendingPayment {
        token: payer_token.to_owned(),
        link: String::new(),
    };
    for (amount, reason) in [
        (json!(50), "done"),
        (
            json!(pending::AMOUNT),
            RefusalReason::ApprovalPending.name(),
        ),
        (json!(2_000_000), RefusalReason::PolicyDenied.name()),
        (json!("250000"), RefusalReason::InvalidArguments.name()),
    ] {
        let reply = env
            .call(
                &env.url("finance"),
                Some(payer_token),
                "issue_payment",
                &payment(amount.clone()),
            )
            .await?;
        report.expect(&format!("pay {amount}"), &reply, 200, reason)?;
        pending.update_link(&reply);
    }
    Ok(pending)
}

async fn rate_limits(report: &mut Report, env: &DemoEnv, payer_token: &str) -> anyhow::Result<()> {
    report.heading("4. Each agent has its own rate limit")?;
    let url = env.url("finance");
    let looping_token = env
        .token("looping-agent", "finance", "payments:read")
        .await?;
    let nothing = json!({});
    for count in 1..=MAX_LOOP_CALLS {
        let reply = env
            .call(&url, Some(&looping_token), "list_payments", &nothing)
            .await?;
        if reply.reason() != "done" || count == MAX_LOOP_CALLS {
            report.expect(
                &format!("call {count} of an agent in a loop"),
                &reply,
                200,
                RefusalReason::RateLimited.name(),
            )?;
            break;
        }
    }
    Ok(report.expect(
        "another agent of the same user",
        &env.call(&url, Some(payer_token), "list_payments", &nothing)
            .await?,
        200,
        "done",
    )?)
}

async fn credentials(report: &mut Report, env: &DemoEnv, payer_token: &str) -> anyhow::Result<()> {
    report.heading("5. The caller's token stops at the gateway")?;
    let seen = env.finance.last_claims().unwrap_or_default();
    let claim = |pointer| {
        seen.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let detail = format!("iss={} sub={}", claim("/iss"), claim("/sub"));
    let is_ours = claim("/iss") == env.gateway_url;
    report.line(
        is_ours,
        [
            "the token that the server last saw",
            "",
            if is_ours {
                "the gateway's"
            } else {
                "another's"
            },
        ],
        &detail,
    )?;
    let reply = env
        .call(
            env.finance.url(),
            Some(payer_token),
            "list_payments",
            &json!({}),
        )
        .await?;
    Ok(report.expect(
        "the caller's token, straight to the server",
        &reply,
        401,
        "server said no",
    )?)
}

async fn approval(
    report: &mut Report,
    env: &DemoEnv,
    pending: &PendingPayment,
) -> anyhow::Result<()> {
    report.heading("9. A person approves the large payment, and it runs once")?;
    let manager = env.token_for("manager", &env.console_url(), "").await?;
    let url = format!(
        "{}/approve",
        pending.link.replacen("/console/", "/console/api/", 1)
    );
    let response = env.http.post(url).bearer_auth(manager).send().await?;
    let status = response.status();
    let answer = response.json::<Value>().await?;
    let text = |pointer| {
        answer
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let detail = if status.is_success() {
        format!("by {}", text("/votes/0/user"))
    } else {
        text("/error").into()
    };
    report.line(
        text("/state") == "approved",
        [
            "a finance manager approves",
            status.as_str(),
            text("/state"),
        ],
        &detail,
    )?;
    report.expect(
        &format!("pay {} again", pending::AMOUNT),
        &pending.retry(env).await?,
        200,
        "done",
    )?;
    report.expect(
        "and once more",
        &pending.retry(env).await?,
        200,
        RefusalReason::BudgetExhausted.name(),
    )?;
    let count = pending.times_paid(env).await?;
    let step = format!("payments of {} at the server", pending::AMOUNT);
    Ok(report.line(count == 1, [&step, "", &count.to_string()], "")?)
}
