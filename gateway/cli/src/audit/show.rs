//! `mcp-pep audit show`: prints one call's decision and outcome.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_audit::reader::{Filter, StoredRecord, TrailReader};
use mcp_pep_audit::record::{
    ApprovalSummary, CallerFields, Decision, Members, NearestRule, Outcome, RecordType,
    ServerFields, Verdict, VoteSummary, key_of,
};
use mcp_pep_wire::json::Value;

use super::location::Location;
use super::members::{
    call_id, has_verdict, other_pairs, outcome_detail, pairs, text_or_json, values,
};
use super::progress::Progress;
use crate::output::row;

/// A decision's members, with their labels, in the order in which they are printed.
const MEMBER_LABELS: [(&str, &str); 25] = [
    (key_of!(ServerFields, server), "Server"),
    (key_of!(ServerFields, mode), "Mode"),
    (key_of!(Decision, endpoint), "Endpoint"),
    (key_of!(Decision, method), "Method"),
    (key_of!(Decision, tool), "Tool"),
    (key_of!(Decision, prompt), "Prompt"),
    (key_of!(Decision, resource), "Resource"),
    (key_of!(CallerFields, user), "User"),
    (key_of!(CallerFields, issuer), "Issuer"),
    (key_of!(CallerFields, client), "Client"),
    (key_of!(CallerFields, agent), "Agent"),
    (key_of!(CallerFields, delegation), "Delegated by"),
    (key_of!(Decision, workload), "Workload"),
    (key_of!(Decision, address), "From"),
    (key_of!(Decision, origin), "Origin"),
    (key_of!(Decision, protocol), "Protocol"),
    (key_of!(Decision, client_name), "Calls itself"),
    (key_of!(Decision, client_version), "Its version"),
    (key_of!(Decision, session), "Session"),
    (key_of!(Decision, trace_id), "Trace"),
    (key_of!(Decision, decision), "Decision"),
    (key_of!(Decision, reason), "Reason"),
    (key_of!(Decision, cause), "Cause"),
    (key_of!(Decision, detail), "Detail"),
    (key_of!(Decision, rule), "Rule"),
];

#[derive(Args)]
pub(crate) struct Options {
    /// The call's id, from a refusal's `call_id`, a span or `audit search`
    call_id: String,
    #[command(flatten)]
    location: Location,
    /// Print the call's records as they are stored
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let trail = options.location.trail()?;
    let mut filter = Filter::default();
    let mut records = Vec::new();
    let mut progress = Progress::new(&trail);
    filter.require(&[key_of!(Decision, call_id)], &options.call_id);
    trail.search(&filter, &mut |bytes| progress.advance(bytes), |record| {
        let is_last = record.record_type() == Some(RecordType::Outcome)
            || has_verdict(&record, Verdict::Deny);
        records.push(record.into_owned());
        Ok(!is_last)
    })?;
    drop(progress);
    anyhow::ensure!(
        !records.is_empty(),
        "the trail has no record of the call {}",
        options.call_id
    );
    let mut out = io::stdout().lock();
    if options.json {
        for record in &records {
            writeln!(out, "{}", record.root().raw())?;
        }
    } else {
        print_call(&mut out, &trail, &records)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_call(
    out: &mut impl Write,
    trail: &TrailReader,
    records: &[StoredRecord<'_>],
) -> io::Result<()> {
    for record in records {
        if record.record_type() == Some(RecordType::Outcome) {
            let kind = record.text(key_of!(Outcome, outcome)).unwrap_or_default();
            print_line(
                out,
                "Outcome",
                &format!("{kind} {}", outcome_detail(record)),
            )?;
        } else {
            print_decision(out, trail, record)?;
        }
        for note in record.notes() {
            print_line(out, note.heading, &note.text)?;
        }
    }
    if let Some(last) = records.last()
        && has_verdict(last, Verdict::Allow)
    {
        let text = "not recorded: the call is still running, or the gateway was killed";
        print_line(out, "Outcome", text)?;
    }
    Ok(())
}

fn print_decision(
    out: &mut impl Write,
    trail: &TrailReader,
    decision: &StoredRecord<'_>,
) -> io::Result<()> {
    print_line(out, "Call", &call_id(decision))?;
    if let Some(time) = decision.time() {
        print_line(out, "When", &time)?;
    }
    for (key, label) in MEMBER_LABELS {
        if let Some(value) = decision.root().get(key) {
            print_line(out, label, &text_or_json(value))?;
        }
    }
    if let Some(nearest) = Decision::from_object(decision.root()).nearest {
        for line in NearestRule::describe_all(&nearest) {
            print_line(out, "Why", &line)?;
        }
    }
    // An endpoint has no policy, so its own records have an empty digest.
    if let Some(digest) = decision.text(key_of!(ServerFields, policy))
        && !digest.is_empty()
    {
        print_line(out, "Policy", &digest)?;
        let path = trail.policy_path(&digest);
        print_line(out, "Its text", &path.to_string_lossy())?;
    }
    for value in values(decision) {
        print_line(out, "Value", &value)?;
    }
    if let Some(answers) = decision.root().get(key_of!(Decision, authorizers)) {
        for answer in answers.elements() {
            print_line(out, "Authorizer", &other_pairs(answer))?;
        }
    }
    if let Some(claims) = decision.root().get(key_of!(Decision, unverified)) {
        print_line(out, "Unverified", &other_pairs(claims))?;
    }
    if let Some(approval) = decision.root().get(key_of!(Decision, approval)) {
        print_approval(out, approval)?;
    }
    if let Some(shadow) = decision.root().get(key_of!(Decision, shadow)) {
        print_line(out, "Shadow", &other_pairs(shadow))?;
    }
    Ok(())
}

/// Prints the request for approval, and then one line for each vote.
fn print_approval(out: &mut impl Write, approval: Value<'_>) -> io::Result<()> {
    let request = pairs(approval, |key| key != key_of!(ApprovalSummary, votes));
    print_line(out, "Approval", &request)?;
    for vote in ApprovalSummary::from_object(approval).votes {
        print_line(out, "Vote", &describe_vote(&vote))?;
    }
    Ok(())
}

fn describe_vote(vote: &VoteSummary) -> String {
    let verb = if vote.approves {
        "approved"
    } else {
        "rejected"
    };
    let mut text = format!("{verb} at {} by {} ({})", vote.time, vote.user, vote.issuer);
    if let Some(via) = &vote.via {
        text.push_str(&format!(" via {via}"));
    }
    if !vote.reason.is_empty() {
        text.push_str(&format!(": {}", vote.reason));
    }
    text
}

fn print_line(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    row(out, &[12], &[label, text])
}
