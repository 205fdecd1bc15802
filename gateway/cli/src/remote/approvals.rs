//! `mcp-pep approvals`: lists, approves and rejects the calls that wait for a person.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use mcp_pep_wire::visible;
use serde_json::{Value, json};

use super::{Remote, text};
use crate::output::table;

#[derive(Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// List the calls that are waiting, with their arguments if those are short
    List {
        /// Also list the requests that stopped waiting in the last 7 days
        #[arg(long)]
        all: bool,
    },
    /// Show one call, with all of its arguments
    Show {
        /// The request's id, or its link
        id: String,
    },
    /// Let a call run once, when its agent repeats it
    Approve(Vote),
    /// Refuse a call. Its agent is told the reason
    Reject(Vote),
    /// Withdraw your vote, unless the call has already been sent
    Withdraw(Vote),
}

#[derive(Args)]
struct Vote {
    /// The request's id, or its link
    id: String,
    /// Your reason, which is recorded in the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    match command {
        Command::Approve(vote) => send_vote(remote, "approve", vote),
        Command::Reject(vote) => send_vote(remote, "reject", vote),
        Command::Withdraw(vote) => send_vote(remote, "withdraw", vote),
        Command::List { all } => {
            let mut query = Vec::new();
            if *all {
                query.push(("all".to_owned(), String::new()));
            }
            print_requests(remote, remote.call(&["approvals"], &query, None)?)
        }
        Command::Show { id } => {
            print_requests(remote, remote.call(&["approvals", bare_id(id)], &[], None)?)
        }
    }
}

fn send_vote(remote: &Remote, verb: &str, vote: &Vote) -> anyhow::Result<ExitCode> {
    let path = ["approvals", bare_id(&vote.id), verb];
    let requests = remote.call(&path, &[], Some(json!({ "reason": vote.reason })))?;
    remote.print(&requests, |out| {
        for request in &requests {
            let target = text(request, "target");
            let server = text(request, "server");
            writeln!(out, "{} on {server}: {}", visible(&target), status(request))?;
        }
        Ok(())
    })
}

/// Says where a request stands after a vote.
fn status(request: &Value) -> String {
    match text(request, "state").as_str() {
        "pending" if text(request, "waits_for").is_empty() => {
            "recorded; it has enough approvals".to_owned()
        }
        "pending" => format!("recorded; {} more must approve", text(request, "lacking")),
        "withdrawn" => "withdrawn; its agent must ask again".to_owned(),
        "approved" => format!(
            "approved; it runs once if its agent repeats it by {}",
            text(request, "expires")
        ),
        other => other.to_owned(),
    }
}

fn bare_id(id_or_link: &str) -> &str {
    id_or_link.rsplit('/').next().unwrap_or_default()
}

fn print_requests(remote: &Remote, mut requests: Vec<Value>) -> anyhow::Result<ExitCode> {
    if !remote.json {
        for request in &mut requests {
            describe_omitted_arguments(request);
        }
    }
    let columns = [
        "id",
        "state",
        "server",
        "target",
        "user",
        "agent",
        "expires",
        "waits_for",
        "arguments",
    ];
    let code = remote.print_table(&requests, columns, "No call waits for you.")?;
    if !remote.json {
        print_labels(&requests)?;
        print_notes(&requests)?;
    }
    Ok(code)
}

/// Prints which earlier call gave each label of each request's caller.
fn print_labels(requests: &[Value]) -> io::Result<()> {
    let headings = ["ID", "LABEL", "FROM SERVER", "TARGET", "TIME", "CALL ID"];
    let mut rows = vec![headings.map(str::to_owned)];
    for request in requests {
        let Some(Value::Array(labels)) = request.get("labels") else {
            continue;
        };
        for label in labels {
            rows.push([
                text(request, "id"),
                text(label, "name"),
                text(label, "server"),
                text(label, "target"),
                text(label, "time"),
                text(label, "call_id"),
            ]);
        }
    }
    if rows.len() == 1 {
        return Ok(());
    }
    let mut out = io::stdout().lock();
    writeln!(out)?;
    table(&mut out, &rows)
}

/// Prints what would refuse each waiting call, and how each approved one ended.
fn print_notes(requests: &[Value]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for request in requests {
        let id = text(request, "id");
        let warnings = request.get("warnings").and_then(Value::as_array);
        for warning in warnings.into_iter().flatten().filter_map(Value::as_str) {
            writeln!(
                out,
                "{id} would not run even if approved. {}",
                visible(warning)
            )?;
        }
        if let Some(ending) = request.get("ending").filter(|ending| ending.is_object()) {
            let outcome = text(ending, "outcome");
            let call_id = text(ending, "call_id");
            writeln!(
                out,
                "{id} ended with the outcome {outcome}, in the call {call_id}."
            )?;
        }
    }
    Ok(())
}

/// The gateway leaves long arguments out of a list. This puts their size in their place.
fn describe_omitted_arguments(request: &mut Value) {
    let size = text(request, "arguments_size");
    if !size.is_empty()
        && let Some(arguments) = request.get_mut("arguments")
        && arguments.is_null()
    {
        *arguments = format!("({size} bytes; `approvals show ID` prints them)").into();
    }
}
