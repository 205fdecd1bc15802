//! `mcp-pep token`: signs a token with the development key.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};
use mcp_pep_policy::SimulatedCaller;
use mcp_pep_server::ClientView;
use mcp_pep_wire::json::quoted;

use super::CallerOptions;
use super::served_path::chosen_path;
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
    let view = ClientView::load(&options.file.config)?;
    let (issuer, key) = view
        .development_issuer
        .as_ref()
        .context("no issuer has a `dev_key_file`; get a token from your own issuer")?;
    let audience = if options.console {
        format!("{}/console", view.public_url)
    } else {
        let path = chosen_path(
            &view,
            options.server.as_deref(),
            options.endpoint.as_deref(),
        )?;
        path.audiences.first().cloned().unwrap_or_default()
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
        issuer: Some(issuer.clone()),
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
