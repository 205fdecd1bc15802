//! `mcp-pep client`: prints the configuration with which an application connects to the gateway.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_server::{ClientView, PathKind, ServedPath};

use super::client_formats::{Application, Connection};
use super::served_path::{NOTHING_SERVED, chosen_path};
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
    let view = ClientView::load(&options.file.config)?;
    let application = options.application;
    let paths = chosen_paths(&view, options)?;
    let signs_in = options.sign_in || (!options.token && can_sign_in(&view, &paths));
    let connections = connections(&paths)?;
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
            note(&format!("  {}", token_source(&view, path)));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the gateway's own sign-in gives tokens that all of these paths take.
fn can_sign_in(view: &ClientView, paths: &[&ServedPath]) -> bool {
    let Some(issuer) = &view.sign_in_issuer else {
        return false;
    };
    paths.iter().all(|path| path.trusts(issuer))
}

fn chosen_paths<'v>(
    view: &'v ClientView,
    options: &Options,
) -> anyhow::Result<Vec<&'v ServedPath>> {
    let server = options.server.as_deref();
    let endpoint = options.endpoint.as_deref();
    if server.is_some() || endpoint.is_some() {
        return Ok(vec![chosen_path(view, server, endpoint)?]);
    }
    for team in &view.broken_teams {
        note(&format!(
            "warning: the team's file of `{}` does not load, so it gets no entry; `mcp-pep check` says why",
            team.name
        ));
    }
    let mut paths: Vec<_> = view.endpoints.iter().collect();
    // A member's own path would show the model each of its tools twice.
    for server in &view.servers {
        let is_member = view
            .endpoints
            .iter()
            .any(|endpoint| endpoint.has_member(&server.name));
        if !is_member {
            paths.push(server);
        }
    }
    anyhow::ensure!(!paths.is_empty(), NOTHING_SERVED);
    Ok(paths)
}

fn connections(paths: &[&ServedPath]) -> anyhow::Result<Vec<Connection>> {
    let mut connections = Vec::<Connection>::new();
    for path in paths {
        let new = Connection::new(&path.name, path.url.clone());
        anyhow::ensure!(
            connections
                .iter()
                .all(|other| other.variable != new.variable),
            "an application could not tell `{}` from another name; choose one with --server or --endpoint",
            path.name
        );
        connections.push(new);
    }
    Ok(connections)
}

fn token_source(view: &ClientView, path: &ServedPath) -> String {
    if let Some((issuer, _)) = &view.development_issuer
        && path.trusts(issuer)
    {
        let option = match path.kind {
            PathKind::Server => "server",
            PathKind::Endpoint(_) => "endpoint",
        };
        let name = &path.name;
        return format!("`mcp-pep token --{option} {name} --scope tools:read` prints one.");
    }
    format!(
        "Get one from {}, for the audience {}.",
        path.issuers.join(" or "),
        path.audiences.join(" or ")
    )
}
