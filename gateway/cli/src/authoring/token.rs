//! `mcp-pep token`: signs a token with the development key.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};
use mcp_pep_policy::SimulatedCaller;
use mcp_pep_wire::json::quoted;

use super::CallerOptions;
use crate::config_file::ConfigFile;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// The server that it is for; needed where there are several
    #[arg(long)]
    server: Option<String>,
    /// Make it for the console instead
    #[arg(long, conflicts_with = "server")]
    console: bool,
    /// How long it lasts, such as 15m or 7d
    #[arg(long, value_name = "TIME", default_value = "8h")]
    lifetime: Span,
    #[command(flatten)]
    caller: CallerOptions,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = mcp_pep_server::Config::load_for_pinning(&options.file.config)?;
    let (issuer, key) = config
        .development_issuer()
        .context("no issuer has a `dev_key_file`; get a token from your own issuer")?;
    let audience = if options.console {
        format!("{}/console", config.public_url())
    } else {
        let server = super::server(&config, options.server.as_deref())?;
        let audiences = server.endpoint.audiences(&config.public_url());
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
