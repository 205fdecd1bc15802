//! `servers_dir:`: one file for each team's server. A team's file can break only its own server.

mod conflicts;
mod file;
mod folder;
mod history;
mod history_names;
mod team;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::yaml::{Node, Problem, Problems};

use super::server::SharedSettings;
use super::team_context::CachedTexts;
use super::{Files, ServerConfig};
use conflicts::resolve_conflicts;
pub(super) use folder::{FOLDER_KEYS, TeamsFolder};
pub(crate) use folder::{files_in, team_name};
use history_names::HistoryNames;
use team::Team;

/// The files that each team's server last loaded from, by the team's name.
pub(crate) type LastGoodTeams = HashMap<String, Arc<LastGood>>;

#[derive(Default)]
pub struct Teams {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) last_good: LastGoodTeams,
    pub broken: Vec<BrokenTeam>,
}

/// A team's files as they last loaded, and the upstream that they named.
pub(crate) struct LastGood {
    texts: Arc<CachedTexts>,
    upstream: Vec<String>,
    history: HistoryNames,
}

pub struct BrokenTeam {
    pub name: String,
    pub problems: Problems,
    /// Whether its server goes on with its last good files.
    pub is_serving: bool,
}

/// `private` are the gateway's own files, which must not be among the teams'.
pub(super) fn read_all(
    node: &Node<'_>,
    private: &[&Path],
    previous: &LastGoodTeams,
    shared_settings: &SharedSettings<'_>,
    servers: &mut Vec<Arc<ServerConfig>>,
    files: &mut Files,
) -> Result<Teams, Problem> {
    let folder = TeamsFolder::read(node, files)?;
    folder.check_excludes(private)?;
    let mut teams = Vec::<Team<'_>>::new();
    let mut broken = Vec::new();
    for file in folder.team_files() {
        let name = file.name;
        if servers.iter().any(|other| other.name() == name)
            || teams.iter().any(|other| other.file.name == name)
        {
            broken.push(BrokenTeam {
                name: name.to_owned(),
                problems: file.name_is_taken().into(),
                is_serving: false,
            });
        } else {
            teams.push(Team::read(
                file,
                previous.get(name).cloned(),
                shared_settings,
                files,
            ));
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
        folder: Some(folder.path),
        last_good,
        broken,
    })
}
