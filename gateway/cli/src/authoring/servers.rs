//! Choosing the servers that a command is about.

use std::sync::Arc;

use mcp_pep_server::{BrokenTeam, Config, ServerConfig};

/// Fails if a team's file is broken, although a running gateway goes on without it. With a
/// name, other teams' files do not matter.
pub(super) fn ensure_teams_loaded(broken: &[BrokenTeam], name: Option<&str>) -> anyhow::Result<()> {
    let broken = broken
        .iter()
        .filter(|team| name.is_none_or(|name| team.name == name));
    let problems: Vec<_> = broken.map(|team| team.problems.to_string()).collect();
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n\nerror: "));
    Ok(())
}

/// Returns the server of that name, or with no name all of them.
pub(super) fn servers<'c>(
    config: &'c Config,
    name: Option<&str>,
) -> anyhow::Result<Vec<&'c Arc<ServerConfig>>> {
    ensure_teams_loaded(&config.teams.broken, name)?;
    let named: Vec<_> = config
        .servers
        .iter()
        .filter(|server| name.is_none_or(|name| server.name() == name))
        .collect();
    if named.is_empty() {
        return Err(no_such_server(&names(config)));
    }
    Ok(named)
}

pub(super) fn server<'c>(
    config: &'c Config,
    name: Option<&str>,
) -> anyhow::Result<&'c Arc<ServerConfig>> {
    match servers(config, name)?[..] {
        [only] => Ok(only),
        _ => anyhow::bail!(
            "say which server, with --server: {}",
            names(config).join(", ")
        ),
    }
}

pub(super) fn no_such_server(known: &[&str]) -> anyhow::Error {
    anyhow::anyhow!("there is no such server; there are: {}", known.join(", "))
}

pub(super) fn no_such_endpoint(known: &[&str]) -> anyhow::Error {
    if known.is_empty() {
        return anyhow::anyhow!("the configuration has no `endpoints`");
    }
    anyhow::anyhow!("there is no such endpoint; there are: {}", known.join(", "))
}

fn names(config: &Config) -> Vec<&str> {
    config.servers.iter().map(|server| server.name()).collect()
}
