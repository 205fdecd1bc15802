//! `mcp-pep budgets`: shows and resets what has been spent.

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
    /// Reset a budget's totals to zero, for everyone unless you give --user, --agent or --key
    Reset {
        /// The budget's name in the policy
        name: String,
        #[command(flatten)]
        filter: AccountFilter,
        /// Your reason, which is recorded in the audit trail
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

#[derive(Args)]
struct AccountFilter {
    /// Only at this server
    #[arg(long)]
    server: Option<String>,
    /// Only this user's totals
    #[arg(long)]
    user: Option<String>,
    /// Only this agent's totals
    #[arg(long)]
    agent: Option<String>,
    /// Any other part of the key, such as claims.tenant=acme; may be repeated
    #[arg(long = "key", value_name = "NAME=VALUE")]
    parts: Vec<String>,
}

impl AccountFilter {
    fn key(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let mut key = BTreeMap::new();
        if let Some(user) = &self.user {
            key.insert("user".to_owned(), user.clone());
        }
        if let Some(agent) = &self.agent {
            key.insert("agent".to_owned(), agent.clone());
        }
        for part in &self.parts {
            let (name, value) = part.split_once('=').context("--key takes NAME=VALUE")?;
            key.insert(name.to_owned(), value.to_owned());
        }
        Ok(key)
    }
}

pub(crate) fn run(Options { command, remote }: &Options) -> anyhow::Result<ExitCode> {
    match command {
        Command::Show { name, filter } => show(remote, name.as_deref(), filter),
        Command::Reset {
            name,
            filter,
            reason,
        } => reset(remote, name, filter, reason),
    }
}

fn show(remote: &Remote, name: Option<&str>, filter: &AccountFilter) -> anyhow::Result<ExitCode> {
    let mut query = Vec::new();
    if let Some(name) = name {
        query.push(("budget".to_owned(), name.to_owned()));
    }
    if let Some(server) = &filter.server {
        query.push(("server".to_owned(), server.clone()));
    }
    query.extend(filter.key()?);
    let accounts = remote.call(&["budgets"], &query, None)?;
    let columns = [
        "server",
        "budget",
        "spent",
        "remaining",
        "max",
        "next_return",
        "key",
    ];
    remote.print_table(&accounts, columns, "Nothing has been spent.")
}

fn reset(
    remote: &Remote,
    name: &str,
    filter: &AccountFilter,
    reason: &str,
) -> anyhow::Result<ExitCode> {
    let body =
        json!({ "budget": name, "server": filter.server, "key": filter.key()?, "reason": reason });
    let (accounts, headers) = remote.call_for_headers(&["budgets", "reset"], &[], Some(body))?;
    let total = headers
        .get("x-total-count")
        .and_then(|count| count.to_str().ok()?.parse().ok());
    let unlisted = total.unwrap_or(0_usize).saturating_sub(accounts.len());
    remote.print(&accounts, |out| {
        for account in &accounts {
            let server = text(account, "server");
            let spent = text(account, "spent");
            let key = text(account, "key");
            let line = format!("{name} on {server}: forgot {spent} spent by {key}");
            writeln!(out, "{}", visible(&line))?;
        }
        if unlisted > 0 {
            let others = counted(unlisted, "other account");
            writeln!(out, "{name}: also reset {others}")?;
        }
        Ok(())
    })
}
