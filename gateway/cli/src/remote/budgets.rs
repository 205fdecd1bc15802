use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use mcp_pep_wire::visible;
use serde_json::json;

use super::{Remote, text};
use crate::output::counted;

#[derive(Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Show what has been spent, and what is left
    Show {
        /// Only this budget
        name: Option<String>,
        #[command(flatten)]
        filter: AccountFilter,
    },
    /// Forget what has been spent: by everyone, unless you say by whom
    Reset {
        /// The budget's name in the policy
        name: String,
        #[command(flatten)]
        filter: AccountFilter,
        /// Why; it goes into the audit trail
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

#[derive(Args)]
struct AccountFilter {
    /// Only at this server
    #[arg(long)]
    server: Option<String>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// Any other part of the key, such as claims.tenant=acme; may be repeated
    #[arg(long = "key", value_name = "NAME=VALUE")]
    parts: Vec<String>,
}

impl AccountFilter {
    fn key(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let named = [("user", &self.user), ("agent", &self.agent)]
            .into_iter()
            .filter_map(|(name, value)| Some(Ok((name, value.as_deref()?))));
        let others = self
            .parts
            .iter()
            .map(|part| part.split_once('=').context("--key takes NAME=VALUE"));
        named
            .chain(others)
            .map(|part| part.map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect()
    }
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    match command {
        Command::Show { name, filter } => {
            let named = [("budget", name), ("server", &filter.server)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
            let query: Vec<_> = named.chain(filter.key()?).collect();
            let columns = [
                "server",
                "budget",
                "spent",
                "remaining",
                "max",
                "next_return",
                "key",
            ];
            remote.print_table(
                &remote.call(&["budgets"], &query, None)?,
                columns,
                "Nothing has been spent.",
            )
        }
        Command::Reset {
            name,
            filter,
            reason,
        } => {
            let body = json!({ "budget": name, "server": filter.server, "key": filter.key()?, "reason": reason });
            let (accounts, headers) =
                remote.call_for_headers(&["budgets", "reset"], &[], Some(body))?;
            let total = headers
                .get("x-total-count")
                .and_then(|count| count.to_str().ok()?.parse().ok());
            let unlisted = total.unwrap_or(0_usize).saturating_sub(accounts.len());
            let line = |account| {
                format!(
                    "{name} on {}: forgot {} spent by {}",
                    text(account, "server"),
                    text(account, "spent"),
                    text(account, "key")
                )
            };
            remote.print(&accounts, |out| {
                accounts
                    .iter()
                    .try_for_each(|account| writeln!(out, "{}", visible(&line(account))))?;
                if unlisted > 0 {
                    writeln!(
                        out,
                        "{name}: also reset {}",
                        counted(unlisted, "other account")
                    )?;
                }
                Ok(())
            })
        }
    }
}
