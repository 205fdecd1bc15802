use std::io::Write;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::Remote;

#[derive(Args)]
pub(crate) struct Options {
    /// The agent or client
    #[arg(long, conflicts_with = "user")]
    agent: Option<String>,
    /// The user, whichever agent acts for them
    #[arg(long)]
    user: Option<String>,
    /// Only that name at this issuer, instead of at every one
    #[arg(long)]
    issuer: Option<String>,
    /// Why; it goes into the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(
    Options {
        agent,
        user,
        issuer,
        reason,
        remote,
    }: &Options,
    blocks: bool,
) -> anyhow::Result<ExitCode> {
    let (kind, name) = match (agent, user) {
        (Some(agent), _) => ("agent", agent),
        (None, Some(user)) => ("user", user),
        (None, None) => {
            anyhow::ensure!(blocks, "name an --agent or a --user");
            let columns = ["kind", "name", "issuer", "by", "time", "reason"];
            return remote.print_table(
                &remote.call(&["blocks"], &[], None)?,
                columns,
                "Nobody is blocked.",
            );
        }
    };
    let (path, done): (&[&str], _) = if blocks {
        (&["blocks"], "blocked")
    } else {
        (&["blocks", "remove"], "unblocked")
    };
    let changed = remote.call(
        path,
        &[],
        Some(json!({ "kind": kind, "name": name, "issuer": issuer, "reason": reason })),
    )?;
    remote.print(&changed, |out| writeln!(out, "{done} the {kind} {name}"))
}
