//! `mcp-pep token`: signs a token with the development key.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};
use mcp_pep_policy::SimulatedCaller;
use mcp_pep_proxy::settings::EndpointSettings;
use mcp_pep_server::Config;
use mcp_pep_wire::json::quoted;

use super::{CallerOptions, Endpoint};
use crate::config_file::ConfigFile;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// The server that the token is for; required if the gateway serves several paths
    #[arg(long)]
    server: Option<String>,
    /// The endpoint that the token is for
    #[arg(long, conflicts_with = "server")]
    endpoint: Option<String>,
    /// Make a token for the console
    #[arg(long, conflicts_with_all = ["server", "endpoint"])]
    console: bool,
    /// How long the token is valid, such as 15m or 7d
    #[arg(long, value_name = "TIME", default_value = "8h")]
    lifetime: Span,
    #[command(flatten)]
    caller: CallerOptions,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = Config::load_for_pinning(&options.file.config)?;
    let (issuer, key) = config
        .development_issuer()
        .context("no issuer has a `dev_key_file`; get a token from your own issuer")?;
    let audience = if options.console {
        format!("{}/console", config.public_url())
    } else {
        let path = chosen_path(
            &config,
            options.server.as_deref(),
            options.endpoint.as_deref(),
        )?;
        let audiences = path.audiences(&config.public_url());
        audiences.into_iter().next().unwrap_or_default()
    };
    let now = Timestamp::now().as_second();
    let stated = options.caller.simulated_caller()?;
    let lifetime = options
        .lifetime
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()
        .context("--lifetime takes at most weeks")?;
    let own = [
        ("aud", quoted(&audience)),
        ("iat", now.to_string()),
        ("exp", now.saturating_add(lifetime.as_secs()).to_string()),
    ];
    // Under `self`, the console refuses a token of the client that made the call.
    let client = if options.console {
        "development-console"
    } else {
        "development"
    };
    let simulated_caller = SimulatedCaller {
        issuer: Some(issuer.to_owned()),
        user: stated.user.clone().or(Some("developer".into())),
        client: stated.client.clone().or(Some(client.into())),
        claims: own
            .into_iter()
            .map(|(name, json)| (name.to_owned(), json))
            .chain(stated.claims.clone())
            .collect(),
        ..stated
    };
    writeln!(
        io::stdout(),
        "{}",
        key.sign("at+jwt", &simulated_caller.claims_json())
            .context("the token cannot be signed")?
    )?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the settings of the server or the endpoint that the token is for.
pub(super) fn chosen_path<'c>(
    config: &'c Config,
    server: Option<&str>,
    endpoint: Option<&str>,
) -> anyhow::Result<&'c EndpointSettings> {
    let endpoints = super::endpoints(config);
    if let Some(name) = endpoint {
        return Ok(super::endpoint(&endpoints, name)?.settings);
    }
    if let Some(name) = server {
        let server = super::server(config, Some(name))?;
        if server.has_own_path {
            return Ok(&server.endpoint);
        }
        let advice = match endpoints.iter().find(|endpoint| endpoint.has_member(name)) {
            Some(endpoint) => format!("use --endpoint {}", endpoint.name()),
            None => "add it to an endpoint's `servers`, and use --endpoint".to_owned(),
        };
        anyhow::bail!("`{name}` has `path: false`, so no token is for it alone; {advice}");
    }
    let mut servers = super::servers(config, None)?;
    servers.retain(|server| server.has_own_path);
    match (&servers[..], &endpoints[..]) {
        ([], []) => anyhow::bail!("no server has a path, and there are no `endpoints`"),
        ([only], []) => return Ok(&only.endpoint),
        ([], [only]) => return Ok(only.settings),
        _ => {}
    }
    let mut choices = Vec::new();
    if !servers.is_empty() {
        let names: Vec<_> = servers.iter().map(|server| server.name()).collect();
        choices.push(format!("which server, with --server: {}", names.join(", ")));
    }
    if !endpoints.is_empty() {
        let names: Vec<_> = endpoints.iter().map(Endpoint::name).collect();
        choices.push(format!(
            "which endpoint, with --endpoint: {}",
            names.join(", ")
        ));
    }
    anyhow::bail!("say {}", choices.join("; or "))
}
