use std::io::Write;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use mcp_pep_wire::visible;
use serde_json::{Value, json};

use super::{Remote, text};

#[derive(Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Show the calls that wait, with their arguments unless those are long
    List {
        /// Also show those that were settled and have not expired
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
}

#[derive(Args)]
struct Vote {
    /// The request's id, or its link
    id: String,
    /// Why; it goes into the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    let (verb, Vote { id, reason }) = match command {
        Command::Approve(vote) => ("approve", vote),
        Command::Reject(vote) => ("reject", vote),
        Command::List { all } => {
            let query = Vec::from_iter(all.then(|| ("all".to_owned(), String::new())));
            return print_requests(remote, remote.call(&["approvals"], &query, None)?);
        }
        Command::Show { id } => {
            return print_requests(remote, remote.call(&["approvals", bare_id(id)], &[], None)?);
        }
    };
    let requests = remote.call(
        &["approvals", bare_id(id), verb],
        &[],
        Some(json!({ "reason": reason })),
    )?;
    remote.print(&requests, |out| {
        requests.iter().try_for_each(|request| {
            let status = match text(request, "state").as_str() {
                "pending" => format!("recorded; {} more must approve", text(request, "lacking")),
                "approved" => {
                    format!(
                        "approved; it runs once if its agent repeats it by {}",
                        text(request, "expires")
                    )
                }
                other => other.to_owned(),
            };
            writeln!(
                out,
                "{} on {}: {status}",
                visible(&text(request, "target")),
                text(request, "server")
            )
        })
    })
}

fn bare_id(id_or_link: &str) -> &str {
    id_or_link.rsplit('/').next().unwrap_or_default()
}

fn print_requests(remote: &Remote, mut requests: Vec<Value>) -> anyhow::Result<ExitCode> {
    for request in requests.iter_mut().filter(|_| !remote.json) {
        let size = text(request, "arguments_size");
        if let Some(arguments @ Value::Null) =
            request.get_mut("arguments").filter(|_| !size.is_empty())
        {
            *arguments = format!("({size} bytes; `approvals show ID` prints them)").into();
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
        "arguments",
    ];
    remote.print_table(&requests, columns, "No call waits for you.")
}
