//! `mcp-pep store`: accepts that the store has lost its data.

use std::io::Write;
use std::process::ExitCode;

use clap::{Args, Subcommand};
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
    /// Resume with a store that has lost its data. Budgets start from zero, and approvals and handles are gone
    AcceptLoss {
        /// Your reason, which is recorded in the audit trail
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    let Command::AcceptLoss { reason } = command;
    let accepted = remote.call(
        &["store", "accept-loss"],
        &[],
        Some(json!({ "reason": reason })),
    )?;
    let blocks: String = accepted
        .iter()
        .map(|accepted| text(accepted, "blocks"))
        .collect();
    remote.print(&accepted, |out| {
        writeln!(out, "accepted the loss; blocks still in force: {blocks}")
    })
}
