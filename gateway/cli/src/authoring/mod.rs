//! Commands for whoever edits policy.

mod changes;
pub(crate) mod check;
pub(crate) mod explain;
mod hints;
pub(crate) mod init;
pub(crate) mod pin;
mod scaffold;
pub(crate) mod schema;
pub(crate) mod test;
pub(crate) mod token;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use mcp_pep_policy::SimulatedCaller;
use mcp_pep_server::{Config, ServerConfig};
use mcp_pep_wire::json::{Depth, Document, quoted};

/// Here a team's broken file is an error, although a running gateway goes on without it. With a
/// name, other teams' files do not matter.
fn ensure_teams_loaded(config: &Config, name: Option<&str>) -> anyhow::Result<()> {
    let broken = config
        .teams
        .broken
        .iter()
        .filter(|team| name.is_none_or(|name| team.name == name));
    let problems: Vec<_> = broken.map(|team| team.problems.to_string()).collect();
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n\nerror: "));
    Ok(())
}

fn load(path: &Path) -> anyhow::Result<Config> {
    Ok(Config::load(path)?)
}

/// The server of that name, or with no name all of them.
fn servers<'c>(
    config: &'c Config,
    name: Option<&str>,
) -> anyhow::Result<Vec<&'c Arc<ServerConfig>>> {
    ensure_teams_loaded(config, name)?;
    let named: Vec<_> = config
        .servers
        .iter()
        .filter(|server| name.is_none_or(|name| server.name() == name))
        .collect();
    anyhow::ensure!(
        !named.is_empty(),
        "there is no such server; there are: {}",
        names(config)
    );
    Ok(named)
}

fn server<'c>(config: &'c Config, name: Option<&str>) -> anyhow::Result<&'c Arc<ServerConfig>> {
    match servers(config, name)?[..] {
        [only] => Ok(only),
        _ => anyhow::bail!("say which server, with --server: {}", names(config)),
    }
}

fn names(config: &Config) -> String {
    config
        .servers
        .iter()
        .map(|server| server.name())
        .collect::<Vec<_>>()
        .join(", ")
}

#[derive(Args)]
#[command(next_help_heading = "Caller")]
struct CallerOptions {
    /// The user that the call is made for
    #[arg(long)]
    user: Option<String>,
    /// The OAuth client
    #[arg(long)]
    client: Option<String>,
    /// The agent, if it is not the client itself
    #[arg(long)]
    agent: Option<String>,
    /// An agent that delegated to it, nearest first; may be repeated
    #[arg(long = "delegated-by", value_name = "AGENT")]
    delegation: Vec<String>,
    /// A scope, or several with spaces between; may be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A role; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Any other claim, as text or JSON; may be repeated
    #[arg(long = "claim", value_name = "NAME=VALUE")]
    claims: Vec<String>,
}

/// `NAME=VALUE` as a name and JSON. A value that is not JSON is text.
fn parse_assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .with_context(|| format!("expected NAME=VALUE, not `{text}`"))?;
    let is_json = Document::parse(value.as_bytes(), Depth::whole(128)).is_ok();
    Ok((
        name.to_owned(),
        if is_json {
            value.to_owned()
        } else {
            quoted(value)
        },
    ))
}

impl CallerOptions {
    fn simulated_caller(&self) -> anyhow::Result<SimulatedCaller> {
        Ok(SimulatedCaller {
            user: self.user.clone(),
            client: self.client.clone(),
            agent: self.agent.clone(),
            delegation: self.delegation.clone(),
            roles: Some(self.roles.clone()).filter(|roles| !roles.is_empty()),
            scopes: self.scopes.clone(),
            claims: self
                .claims
                .iter()
                .map(|claim| parse_assignment(claim))
                .collect::<Result<_, _>>()?,
            ..SimulatedCaller::default()
        })
    }
}
