//! `mcp-pep client`: prints the configuration with which an application connects to the gateway.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_proxy::settings::EndpointSettings;
use mcp_pep_server::Config;

use super::client_formats::{Application, Connection};
use super::token::chosen_path;
use crate::config_file::ConfigFile;
use crate::output::note;

#[derive(Args)]
pub(crate) struct Options {
    /// The application
    #[arg(value_name = "NAME")]
    application: Application,
    /// Only this server [default: each endpoint, and each server that is in none]
    #[arg(long)]
    server: Option<String>,
    /// Only this endpoint
    #[arg(long, conflicts_with = "server")]
    endpoint: Option<String>,
    /// Let the application sign its user in [default if the gateway has `sign_in`]
    #[arg(long)]
    sign_in: bool,
    /// Have the application send a token that you give it
    #[arg(long, conflicts_with = "sign_in")]
    token: bool,
    #[command(flatten)]
    file: ConfigFile,
}

/// Standard output gets the configuration alone, so that it can be redirected to a file.
pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = Config::load_for_pinning(&options.file.config)?;
    let application = options.application;
    let paths = chosen_paths(&config, options)?;
    let signs_in = options.sign_in || (!options.token && can_sign_in(&config, &paths));
    let connections = connections(&config, &paths)?;
    writeln!(
        io::stdout(),
        "{}",
        application.configuration(&connections, signs_in)
    )?;

    note(&format!("\nAdd this to {}.", application.file()));
    for (path, connection) in paths.iter().zip(&connections) {
        if signs_in {
            note(&application.how_to_sign_in(connection));
        } else {
            note(&application.where_token_goes(connection));
            note(&format!("  {}", token_source(&config, path)));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the gateway's own sign-in gives tokens that all of these paths take.
fn can_sign_in(config: &Config, paths: &[&EndpointSettings]) -> bool {
    let Some(issuer) = config.sign_in_issuer() else {
        return false;
    };
    paths.iter().all(|path| trusts(path, issuer))
}

fn trusts(path: &EndpointSettings, issuer: &str) -> bool {
    path.issuers.iter().any(|trusted| trusted == issuer)
}

fn chosen_paths<'c>(
    config: &'c Config,
    options: &Options,
) -> anyhow::Result<Vec<&'c EndpointSettings>> {
    let server = options.server.as_deref();
    let endpoint = options.endpoint.as_deref();
    if server.is_some() || endpoint.is_some() {
        return Ok(vec![chosen_path(config, server, endpoint)?]);
    }
    let endpoints = super::endpoints(config);
    let mut paths: Vec<_> = endpoints.iter().map(|endpoint| endpoint.settings).collect();
    // A member's own path would show the model each of its tools twice.
    for server in &config.servers {
        let mut endpoints = endpoints.iter();
        if server.has_own_path && !endpoints.any(|endpoint| endpoint.has_member(server.name())) {
            paths.push(&server.endpoint);
        }
    }
    anyhow::ensure!(
        !paths.is_empty(),
        "no server has a path, and there are no `endpoints`"
    );
    Ok(paths)
}

fn connections(config: &Config, paths: &[&EndpointSettings]) -> anyhow::Result<Vec<Connection>> {
    let mut connections = Vec::<Connection>::new();
    for path in paths {
        let new = Connection::new(&path.name, format!("{}{}", config.public_url(), path.path));
        let mut others = connections.iter();
        anyhow::ensure!(
            others.all(|other| other.variable != new.variable),
            "an application could not tell `{}` from another name; choose one with --server or --endpoint",
            path.name
        );
        connections.push(new);
    }
    Ok(connections)
}

fn token_source(config: &Config, path: &EndpointSettings) -> String {
    if let Some((issuer, _)) = config.development_issuer()
        && trusts(path, issuer)
    {
        let mut endpoints = config.endpoints.iter();
        let is_endpoint = endpoints.any(|aggregate| std::ptr::eq(&aggregate.endpoint, path));
        let option = if is_endpoint { "endpoint" } else { "server" };
        let name = &path.name;
        return format!("`mcp-pep token --{option} {name} --scope tools:read` prints one.");
    }
    format!(
        "Get one from {}, for the audience {}.",
        path.issuers.join(" or "),
        path.audiences(&config.public_url()).join(" or ")
    )
}
