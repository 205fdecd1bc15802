//! `servers_dir:`: one file for each team's server. A team's file can break only its own server.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem, Problems};
use mcp_pep_proxy::settings::{CredentialConfig, real};

use super::server::SharedSettings;
use super::team_context::CachedTexts;
use super::team_file::{PERMITS, TeamFile};
use super::{Files, ServerConfig};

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
    let fields = node
        .is_map()
        .then(|| node.fields(&FOLDER_KEYS))
        .transpose()?;
    let path = fields
        .as_ref()
        .map_or(Ok(node), |fields| fields.need("path"))?;
    let mut permits = HashMap::new();
    for (team, list) in fields
        .as_ref()
        .and_then(|fields| fields.get("permit"))
        .map(Node::entries)
        .transpose()?
        .unwrap_or_default()
    {
        permits.insert(
            team.text()?,
            list.each(|item| item.one_of("permit", PERMITS))?,
        );
    }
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
    let (mut teams, mut broken) = (Vec::<Team<'_>>::new(), Vec::new());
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
        let (name, is_serving) = (file.name.to_owned(), loaded.is_some());
        broken.extend(problems.map(|problems| BrokenTeam {
            name: name.clone(),
            problems,
            is_serving,
        }));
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

/// The names that a server's upstream goes by: its URL, and the audience minted for it.
fn upstream_of(server: &ServerConfig) -> Vec<String> {
    let minted = match &server.backend.credential {
        CredentialConfig::Mint { audience, .. } => Some(audience.as_str()),
        _ => None,
    };
    server
        .url()
        .into_iter()
        .chain(minted)
        .map(|name| name.trim_end_matches('/').to_lowercase())
        .collect()
}

/// A team that falls back may take up its earlier upstream again, so this goes on until nobody loses.
fn resolve_conflicts(
    teams: &mut [Team<'_>],
    gateway_owned: &[Arc<ServerConfig>],
    shared_settings: &SharedSettings<'_>,
    files: &mut Files,
) {
    let gateway_owned: Vec<_> = gateway_owned
        .iter()
        .map(|server| (server.as_ref(), upstream_of(server)))
        .collect();
    loop {
        let conflicts: Vec<_> = teams
            .iter()
            .map(|team| team.conflict(&gateway_owned, teams))
            .collect();
        if conflicts.iter().all(Option::is_none) {
            return;
        }
        for (team, conflict) in teams.iter_mut().zip(conflicts) {
            conflict
                .into_iter()
                .for_each(|problem| team.fall_back(problem.into(), shared_settings, files));
        }
    }
}

struct Team<'a> {
    file: TeamFile<'a>,
    previous: Option<Arc<LastGood>>,
    loaded: Option<(ServerConfig, LastGood)>,
    problems: Option<Problems>,
}

impl<'a> Team<'a> {
    fn read(file: TeamFile<'a>, shared_settings: &SharedSettings<'_>, files: &mut Files) -> Self {
        let previous = files.last_good.get(file.name).cloned();
        let mut team = Self {
            file,
            previous,
            loaded: None,
            problems: None,
        };
        match team.file.read(shared_settings, files, None) {
            Ok(read) => team.set_loaded(read),
            Err(problems) => team.fall_back(problems, shared_settings, files),
        }
        team
    }

    fn set_loaded(&mut self, (server, texts): (ServerConfig, CachedTexts)) {
        let state = LastGood {
            texts: Arc::new(texts),
            upstream: upstream_of(&server),
        };
        self.loaded = Some((server, state));
    }

    /// Goes to the last good files, and from those to none. They are read again and not carried
    /// over, since a broken file must not keep an old baseline or an old permit.
    fn fall_back(
        &mut self,
        problems: Problems,
        shared_settings: &SharedSettings<'_>,
        files: &mut Files,
    ) {
        let previous = self.previous.as_ref().filter(|_| self.problems.is_none());
        let read = previous.and_then(|previous| {
            self.file
                .read(shared_settings, files, Some(previous.texts.clone()))
                .ok()
        });
        self.loaded = None;
        self.problems.get_or_insert(problems);
        read.into_iter().for_each(|read| self.set_loaded(read));
    }

    fn used_before(&self, upstream: &String) -> bool {
        self.previous
            .as_ref()
            .is_some_and(|previous| previous.upstream.contains(upstream))
    }

    fn may_share(&self) -> bool {
        self.file.permits.contains(&"audiences")
    }

    /// Why this team cannot have the path or the upstream that it names. Whoever had an upstream
    /// keeps it; where nobody did, neither gets it, so that the order of names decides nothing.
    fn conflict(
        &self,
        gateway_owned: &[(&ServerConfig, Vec<String>)],
        teams: &[Self],
    ) -> Option<Problem> {
        let (server, state) = self.loaded.as_ref()?;
        let of_teams = teams
            .iter()
            .filter(|other| other.file.name != self.file.name)
            .filter_map(|other| {
                other
                    .loaded
                    .as_ref()
                    .map(|(server, state)| (server, &state.upstream, Some(other)))
            });
        let mut others = gateway_owned
            .iter()
            .map(|(server, upstream)| (*server, upstream, None))
            .chain(of_teams);
        others.find_map(|(other_server, upstream, team)| {
            let keeps = |name| {
                self.used_before(name)
                    && team.is_some_and(|team| team.may_share() || !team.used_before(name))
            };
            if other_server.endpoint.path == server.endpoint.path
                && (team.is_none() || server.endpoint.path != format!("/{}/mcp", server.name()))
            {
                Some(self.file.problem(&format!(
                    "this server has the same path as `{}`",
                    other_server.name()
                )))
            } else if !self.may_share()
                && state
                    .upstream
                    .iter()
                    .any(|name| upstream.contains(name) && !keeps(name))
            {
                let what = format!("name the upstream of `{}`", other_server.name());
                Some(
                    self.file
                        .problem(&self.file.permit_error(&what, "audiences")),
                )
            } else {
                None
            }
        })
    }
}
