//! `servers_dir:`: one file for each team's server. A team's file can break only its own server.

mod context;
mod file;
mod history;
mod team;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem, Problems};
use mcp_pep_proxy::settings::real;

use super::server::SharedSettings;
use super::{Files, ServerConfig};
pub(super) use context::{CachedTexts, TeamLoadContext};
use file::{PERMITS, TeamFile};
use team::{Team, resolve_conflicts};

keys! {
    pub(super) FOLDER_KEYS {
        path (required): Text, "The folder. Each NAME.yaml in it is one server.";
        permit: Named(&List(&Word(PERMITS))), "For a team's name, what else its file may do.";
    }
}

#[derive(Default)]
pub struct Teams {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) last_good: HashMap<String, Arc<LastGood>>,
    pub broken: Vec<BrokenTeam>,
}

/// A team's files as they last loaded, and the upstream that they named.
pub(crate) struct LastGood {
    texts: Arc<CachedTexts>,
    upstream: Vec<String>,
    history: history::HistoryNames,
}

pub struct BrokenTeam {
    pub name: String,
    pub problems: Problems,
    /// Whether its server goes on with its last good files.
    pub is_serving: bool,
}

/// A server's file is `NAME.yaml`. Names with more dots are for policies, tests and the like.
pub(crate) fn team_name(path: &Path) -> Option<&str> {
    let (name, extension) = path.file_name()?.to_str()?.split_once('.')?;
    (!name.is_empty() && matches!(extension, "yaml" | "yml")).then_some(name)
}

pub(crate) fn files_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = folder
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<_>>()?;
    paths.retain(|path| !path.is_dir());
    paths.sort();
    Ok(paths)
}

/// `private` are the gateway's own files, which must not be among the teams'.
pub(super) fn read_all(
    node: &Node<'_>,
    private: &[&Path],
    shared_settings: &SharedSettings<'_>,
    servers: &mut Vec<Arc<ServerConfig>>,
    files: &mut Files,
) -> Result<Teams, Problem> {
    let (path, permits) = read_settings(node)?;
    let folder = files.resolve(path.text()?);
    let paths = files_in(&folder)
        .map_err(|error| path.problem(format!("cannot read {}: {error}", folder.display())))?;
    let is_inside = |gateway_owned: &&&Path| {
        real(gateway_owned)
            .zip(real(&folder))
            .is_some_and(|(gateway_owned, folder)| gateway_owned.starts_with(folder))
    };
    if let Some(gateway_owned) = private.iter().find(is_inside) {
        let problem = path.problem(format!(
            "a team could read {}, which is in this folder",
            gateway_owned.display()
        ));
        return Err(problem.hint("give the teams a folder of their own"));
    }
    let mut teams = Vec::<Team<'_>>::new();
    let mut broken = Vec::new();
    for (name, path) in paths
        .iter()
        .filter_map(|path| Some((team_name(path)?, path)))
    {
        let permits = permits.get(name).map(Vec::as_slice).unwrap_or_default();
        let file = TeamFile {
            name,
            path,
            folder: &folder,
            permits,
        };
        if servers.iter().any(|other| other.name() == name)
            || teams.iter().any(|other| other.file.name == name)
        {
            let problems = file
                .problem(&format!("another server is named `{name}`"))
                .into();
            broken.push(BrokenTeam {
                name: name.to_owned(),
                problems,
                is_serving: false,
            });
        } else {
            teams.push(Team::read(file, shared_settings, files));
        }
    }
    resolve_conflicts(&mut teams, servers, shared_settings, files);
    let mut last_good = HashMap::new();
    for Team {
        file,
        loaded,
        problems,
        ..
    } in teams
    {
        let name = file.name.to_owned();
        if let Some(problems) = problems {
            broken.push(BrokenTeam {
                name: name.clone(),
                problems,
                is_serving: loaded.is_some(),
            });
        }
        if let Some((server, state)) = loaded {
            servers.push(Arc::new(server));
            last_good.insert(name, Arc::new(state));
        }
    }
    Ok(Teams {
        folder: Some(folder),
        last_good,
        broken,
    })
}

/// Each team's permits, by its name.
type Permits<'n> = HashMap<&'n str, Vec<&'static str>>;

/// Returns the node that names the folder, and the permits.
fn read_settings<'n, 's>(node: &'n Node<'s>) -> Result<(&'n Node<'s>, Permits<'n>), Problem> {
    let mut permits = Permits::new();
    if !node.is_map() {
        return Ok((node, permits));
    }
    let fields = node.fields(&FOLDER_KEYS)?;
    let path = fields.need("path")?;
    for (team, list) in fields.read("permit", Node::entries)?.unwrap_or_default() {
        permits.insert(
            team.text()?,
            list.each(|item| item.one_of("permit", PERMITS))?,
        );
    }
    Ok((path, permits))
}
