//! The walk-through. Every row is a real call, checked against what should happen.

use std::io::{self, Write};

use mcp_pep_policy::RefusalReason;
use serde_json::{Value, json};

use super::Stage;
use super::client::Reply;
use super::held::{self, HeldPayment};
use crate::output::{counted, row, stdout};

const WIDTHS: [usize; 4] = [2, 42, 4, 18];
const WIDEST_DETAIL: usize = 64;
/// More calls than the finance policy's burst, with room for what it earns back meanwhile.
const MOST_LOOPS: usize = 200;

#[derive(Default)]
struct Tour {
    surprises: usize,
}

impl Tour {
    fn heading(&self, text: &str) -> io::Result<()> {
        writeln!(stdout(), "\n{text}")
    }

    fn line(&mut self, as_expected: bool, cells: [&str; 3], detail: &str) -> io::Result<()> {
        self.surprises += usize::from(!as_expected);
        let mut shown: String = detail.chars().take(WIDEST_DETAIL).collect();
        shown.extend((shown.len() < detail.len()).then_some('…'));
        let [step, status, reason] = cells;
        row(
            &mut stdout(),
            &WIDTHS,
            &[
                if as_expected { "ok" } else { "!!" },
                step,
                status,
                reason,
                &shown,
            ],
        )
    }

    fn expect(&mut self, step: &str, reply: &Reply, status: u16, reason: &str) -> io::Result<()> {
        let as_expected = reply.status == status && reply.reason() == reason;
        self.line(
            as_expected,
            [step, &reply.status.to_string(), reply.reason()],
            reply.explanation(),
        )
    }
}

pub(super) fn payment(amount: Value) -> Value {
    json!({ "supplier": "Synthetic Supplies", "amount": amount })
}

/// Returns how many answers were a surprise. Unless the tour `approves` the large payment, it still waits.
pub(super) async fn walk(stage: &Stage, approves: bool) -> anyhow::Result<(usize, HeldPayment)> {
    let mut tour = Tour::default();
    writeln!(
        stdout(),
        "mcp-pep is at {}, before two unmodified MCP servers. All data is synthetic.\n",
        stage.gateway_url
    )?;
    row(
        &mut stdout(),
        &WIDTHS,
        &["", "CALL", "HTTP", "REASON", "DETAIL"],
    )?;
    scopes_and_patients(&mut tour, stage).await?;
    let payer = stage
        .token("payments-agent", "finance", "payments:write")
        .await?;
    let held = payments(&mut tour, stage, &payer).await?;
    rate_limits(&mut tour, stage, &payer).await?;
    credentials(&mut tour, stage, &payer).await?;
    if approves {
        approval(&mut tour, stage, &held).await?;
    }
    match tour.surprises {
        0 => tour.heading("Every call was answered as the policy says.")?,
        count => tour.heading(&format!("{} (marked !!).", counted(count, "surprise")))?,
    }
    Ok((tour.surprises, held))
}

async fn scopes_and_patients(tour: &mut Tour, stage: &Stage) -> anyhow::Result<()> {
    let (url, own) = (stage.url("health"), json!({ "patient_id": "p-001" }));
    let reader = stage.token("tutor", "health", "patient/Patient.r").await?;
    let writer = stage
        .token("tutor", "health", "patient/Patient.r patient/Observation.c")
        .await?;
    let lab = json!({ "patient_id": "p-001", "loinc_code": "4548-4", "value": 5.6 });

    tour.heading("1. Each tool needs its scope")?;
    tour.expect(
        "read p-001 with no token",
        &stage.call(&url, None, "get_patient", &own).await?,
        401,
        RefusalReason::Unauthenticated.name(),
    )?;
    tour.expect(
        "read p-001 with patient/Patient.r",
        &stage.call(&url, Some(&reader), "get_patient", &own).await?,
        200,
        "done",
    )?;
    let reply = stage
        .call(&url, Some(&reader), "record_lab_observation", &lab)
        .await?;
    let asked = reply
        .challenge
        .split(", ")
        .find(|part| part.starts_with("scope="))
        .unwrap_or_default();
    let as_expected = reply.status == 403 && asked == r#"scope="patient/Observation.c""#;
    tour.line(
        as_expected,
        [
            "record a lab with that token",
            &reply.status.to_string(),
            reply.reason(),
        ],
        asked,
    )?;
    let reply = stage
        .call(&url, Some(&writer), "record_lab_observation", &lab)
        .await?;
    tour.expect(
        "record a lab with patient/Observation.c",
        &reply,
        200,
        "done",
    )?;

    tour.heading("2. A token opens one patient, at one server")?;
    let reply = stage
        .call(
            &url,
            Some(&reader),
            "get_patient",
            &json!({ "patient_id": "p-002" }),
        )
        .await?;
    tour.expect(
        "read p-002 with p-001's token",
        &reply,
        200,
        RefusalReason::PolicyDenied.name(),
    )?;
    let reply = stage
        .call(
            &stage.url("finance"),
            Some(&reader),
            "list_payments",
            &json!({}),
        )
        .await?;
    Ok(tour.expect(
        "the health token at the finance server",
        &reply,
        401,
        RefusalReason::Unauthenticated.name(),
    )?)
}

async fn payments(tour: &mut Tour, stage: &Stage, payer: &str) -> anyhow::Result<HeldPayment> {
    tour.heading("3. Arguments are judged, however they are spelled")?;
    let mut held = HeldPayment {
        token: payer.to_owned(),
        link: String::new(),
    };
    for (amount, reason) in [
        (json!(50), "done"),
        (json!(held::AMOUNT), RefusalReason::ApprovalPending.name()),
        (json!(2_000_000), RefusalReason::PolicyDenied.name()),
        (json!("250000"), RefusalReason::InvalidArguments.name()),
    ] {
        let reply = stage
            .call(
                &stage.url("finance"),
                Some(payer),
                "issue_payment",
                &payment(amount.clone()),
            )
            .await?;
        tour.expect(&format!("pay {amount}"), &reply, 200, reason)?;
        held.follow(&reply);
    }
    Ok(held)
}

async fn rate_limits(tour: &mut Tour, stage: &Stage, payer: &str) -> anyhow::Result<()> {
    tour.heading("4. Each agent has its own rate limit")?;
    let (url, looper, nothing) = (
        stage.url("finance"),
        stage
            .token("looping-agent", "finance", "payments:read")
            .await?,
        json!({}),
    );
    for count in 1..=MOST_LOOPS {
        let reply = stage
            .call(&url, Some(&looper), "list_payments", &nothing)
            .await?;
        if reply.reason() != "done" || count == MOST_LOOPS {
            tour.expect(
                &format!("call {count} of an agent in a loop"),
                &reply,
                200,
                RefusalReason::RateLimited.name(),
            )?;
            break;
        }
    }
    Ok(tour.expect(
        "another agent of the same user",
        &stage
            .call(&url, Some(payer), "list_payments", &nothing)
            .await?,
        200,
        "done",
    )?)
}

async fn credentials(tour: &mut Tour, stage: &Stage, payer: &str) -> anyhow::Result<()> {
    tour.heading("5. The caller's token stops at the gateway")?;
    let seen = stage.finance.last_claims().unwrap_or_default();
    let claim = |pointer| {
        seen.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let detail = format!("iss={} sub={}", claim("/iss"), claim("/sub"));
    let is_ours = claim("/iss") == stage.gateway_url;
    tour.line(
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
    let reply = stage
        .call(
            stage.finance.url(),
            Some(payer),
            "list_payments",
            &json!({}),
        )
        .await?;
    Ok(tour.expect(
        "the caller's token, straight to the server",
        &reply,
        401,
        "server said no",
    )?)
}

async fn approval(tour: &mut Tour, stage: &Stage, held: &HeldPayment) -> anyhow::Result<()> {
    tour.heading("6. A person approves the large payment, and it runs once")?;
    let manager = stage.token_for("manager", &stage.console_url(), "").await?;
    let url = format!(
        "{}/approve",
        held.link.replacen("/console/", "/console/api/", 1)
    );
    let response = stage.http.post(url).bearer_auth(manager).send().await?;
    let (status, answer) = (response.status(), response.json::<Value>().await?);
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
    tour.line(
        text("/state") == "approved",
        [
            "a finance manager approves",
            status.as_str(),
            text("/state"),
        ],
        &detail,
    )?;
    tour.expect(
        &format!("pay {} again", held::AMOUNT),
        &held.repeat(stage).await?,
        200,
        "done",
    )?;
    tour.expect(
        "and once more",
        &held.repeat(stage).await?,
        200,
        RefusalReason::BudgetExhausted.name(),
    )?;
    let (count, step) = (
        held.times_paid(stage).await?,
        format!("payments of {} at the server", held::AMOUNT),
    );
    Ok(tour.line(count == 1, [&step, "", &count.to_string()], "")?)
}
