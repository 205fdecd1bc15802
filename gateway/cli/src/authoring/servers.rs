//! Loading the configuration, and choosing the servers that a command is about.

use std::path::Path;
use std::sync::Arc;

use mcp_pep_server::{Config, ServerConfig};

/// Fails if a team's file is broken, although a running gateway goes on without it. With a
/// name, other teams' files do not matter.
pub(super) fn ensure_teams_loaded(config: &Config, name: Option<&str>) -> anyhow::Result<()> {
    let broken = config
        .teams
        .broken
        .iter()
        .filter(|team| name.is_none_or(|name| team.name == name));
    let problems: Vec<_> = broken.map(|team| team.problems.to_string()).collect();
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n\nerror: "));
    Ok(())
}

pub(super) fn load(path: &Path) -> anyhow::Result<Config> {
    Ok(Config::load(path)?)
}

/// Returns the server of that name, or with no name all of them.
pub(super) fn servers<'c>(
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

pub(super) fn server<'c>(
    config: &'c Config,
    name: Option<&str>,
) -> anyhow::Result<&'c Arc<ServerConfig>> {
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
