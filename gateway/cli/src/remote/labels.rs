//! `mcp-pep labels`: shows and clears a person's labels.

use std::io::Write;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use mcp_pep_wire::visible;
use serde_json::json;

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
    /// Show each label, and the call that last set it
    Show(LabelFilter),
    /// Remove labels. End the agents' conversations first, since they still contain what was read
    Clear {
        #[command(flatten)]
        filter: LabelFilter,
        /// Your reason, which is recorded in the audit trail
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

#[derive(Args)]
struct LabelFilter {
    /// Only this label
    name: Option<String>,
    /// The user whose labels these are [default: you]
    #[arg(long)]
    user: Option<String>,
    /// The user's issuer, if it is not the console's
    #[arg(long)]
    issuer: Option<String>,
}

impl LabelFilter {
    fn query(&self) -> Vec<(String, String)> {
        let parameters = [
            ("name", &self.name),
            ("user", &self.user),
            ("issuer", &self.issuer),
        ];
        let mut query = Vec::new();
        for (key, value) in parameters {
            if let Some(value) = value {
                query.push((key.to_owned(), value.clone()));
            }
        }
        query
    }

    /// Says that no label fits.
    fn describe_none(&self) -> String {
        let subject = match &self.user {
            Some(user) => format!("{user} has"),
            None => "You have".to_owned(),
        };
        match &self.name {
            Some(name) => format!("{subject} no label {name}."),
            None => format!("{subject} no labels."),
        }
    }
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    match command {
        Command::Show(filter) => show(remote, filter),
        Command::Clear { filter, reason } => clear(remote, filter, reason),
    }
}

fn show(remote: &Remote, filter: &LabelFilter) -> anyhow::Result<ExitCode> {
    let labels = remote.call(&["labels"], &filter.query(), None)?;
    let columns = [
        "name", "server", "target", "time", "call_id", "expires", "per",
    ];
    remote.print_table(&labels, columns, &filter.describe_none())
}

fn clear(remote: &Remote, filter: &LabelFilter, reason: &str) -> anyhow::Result<ExitCode> {
    let body = json!({
        "name": filter.name,
        "user": filter.user,
        "issuer": filter.issuer,
        "reason": reason,
    });
    let labels = remote.call(&["labels", "clear"], &[], Some(body))?;
    // A label that `per` narrows has an entry for each agent, client or claim.
    let mut names: Vec<_> = labels.iter().map(|label| text(label, "name")).collect();
    names.dedup();
    remote.print(&labels, |out| {
        if names.is_empty() {
            writeln!(out, "{} Nothing was cleared.", filter.describe_none())
        } else {
            writeln!(out, "cleared {}", visible(&names.join(", ")))
        }
    })
}
