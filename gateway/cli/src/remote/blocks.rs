//! `mcp-pep block` and `mcp-pep unblock`.

use std::io::Write;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::{Remote, text};
use crate::output::note;

#[derive(Args)]
pub(crate) struct Options {
    /// The agent or client
    #[arg(long, conflicts_with = "user")]
    agent: Option<String>,
    /// The user, whichever agent acts for them
    #[arg(long)]
    user: Option<String>,
    /// Match the name only in tokens from this issuer [default: every issuer]
    #[arg(long)]
    issuer: Option<String>,
    /// Your reason, which is recorded in the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    remote: Remote,
}

impl Options {
    /// Returns the kind and name of the party, if one is named.
    fn party(&self) -> Option<(&'static str, &str)> {
        match (&self.agent, &self.user) {
            (Some(agent), _) => Some(("agent", agent)),
            (None, Some(user)) => Some(("user", user)),
            (None, None) => None,
        }
    }
}

/// Blocks the party that is named, or else lists the blocks.
pub(crate) fn block(options: &Options) -> anyhow::Result<ExitCode> {
    if options.party().is_some() {
        return change(options, &["blocks"], "blocked");
    }
    let remote = &options.remote;
    let blocks = remote.call(&["blocks"], &[], None)?;
    let columns = ["kind", "name", "issuer", "by", "time", "reason"];
    remote.print_table(&blocks, columns, "Nobody is blocked.")
}

pub(crate) fn unblock(options: &Options) -> anyhow::Result<ExitCode> {
    change(options, &["blocks", "remove"], "unblocked")
}

fn change(options: &Options, path: &[&str], done: &str) -> anyhow::Result<ExitCode> {
    let Some((kind, name)) = options.party() else {
        anyhow::bail!("name an --agent or a --user");
    };
    let body =
        json!({ "kind": kind, "name": name, "issuer": options.issuer, "reason": options.reason });
    let remote = &options.remote;
    let changed = remote.call(path, &[], Some(body))?;
    for block in &changed {
        let hint = match text(block, "name_match").as_str() {
            "nobody" => "check its spelling",
            "other_kind" if kind == "agent" => "a user has that name, so you may mean --user",
            "other_kind" => "an agent has that name, so you may mean --agent",
            _ => continue,
        };
        note(&format!(
            "warning: no {kind} in this replica's latest audit records is named {name}; {hint}"
        ));
    }
    remote.print(&changed, |out| writeln!(out, "{done} the {kind} {name}"))
}
