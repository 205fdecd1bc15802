//! Choosing the server or the endpoint that `token` and `client` are about.

use mcp_pep_server::{ClientView, ServedPath};

use super::servers::{ensure_teams_loaded, no_such_endpoint, no_such_server};

pub(super) const NOTHING_SERVED: &str = "no server has a path, and there are no `endpoints`";

/// Returns the path that `--server` or `--endpoint` names, or else the only one.
pub(super) fn chosen_path<'v>(
    view: &'v ClientView,
    server: Option<&str>,
    endpoint: Option<&str>,
) -> anyhow::Result<&'v ServedPath> {
    match (endpoint, server) {
        (Some(name), _) => {
            let found = view.endpoints.iter().find(|endpoint| endpoint.name == name);
            found.ok_or_else(|| no_such_endpoint(&names(&view.endpoints)))
        }
        (None, Some(name)) => path_of_server(view, name),
        (None, None) => only_path(view),
    }
}

fn path_of_server<'v>(view: &'v ClientView, name: &str) -> anyhow::Result<&'v ServedPath> {
    ensure_teams_loaded(&view.broken_teams, Some(name))?;
    if let Some(server) = view.servers.iter().find(|server| server.name == name) {
        return Ok(server);
    }
    let known = view.server_names();
    if !known.contains(&name) {
        return Err(no_such_server(&known));
    }
    let advice = match view
        .endpoints
        .iter()
        .find(|endpoint| endpoint.has_member(name))
    {
        Some(endpoint) => format!("use --endpoint {}", endpoint.name),
        None => "add it to an endpoint's `servers`, and use --endpoint".to_owned(),
    };
    anyhow::bail!("`{name}` has `path: false`, so no token is for it alone; {advice}")
}

fn only_path(view: &ClientView) -> anyhow::Result<&ServedPath> {
    ensure_teams_loaded(&view.broken_teams, None)?;
    match (view.servers.as_slice(), view.endpoints.as_slice()) {
        ([], []) => anyhow::bail!(NOTHING_SERVED),
        ([only], []) | ([], [only]) => return Ok(only),
        _ => {}
    }
    let mut choices = Vec::new();
    for (noun, paths) in [("server", &view.servers), ("endpoint", &view.endpoints)] {
        if !paths.is_empty() {
            let names = names(paths).join(", ");
            choices.push(format!("which {noun}, with --{noun}: {names}"));
        }
    }
    anyhow::bail!("say {}", choices.join("; or "))
}

fn names(paths: &[ServedPath]) -> Vec<&str> {
    paths.iter().map(|path| path.name.as_str()).collect()
}
