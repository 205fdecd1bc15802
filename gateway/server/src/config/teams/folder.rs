//! The `servers_dir` setting, and the teams' files in that folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem};
use mcp_pep_proxy::settings::real;

use super::file::{PERMITS, TeamFile};
use crate::config::Files;

keys! {
    pub(in crate::config) FOLDER_KEYS {
        path (required): Text, "The folder. Each NAME.yaml in it is one server.";
        permit: Named(&List(&Word(PERMITS))), "For a team's name, what else its file may do.";
    }
}

pub(in crate::config) struct TeamsFolder<'n, 's> {
    pub(super) path: PathBuf,
    /// The value that names the folder, which errors point at.
    setting: &'n Node<'s>,
    permits: Permits<'n>,
    files: Vec<PathBuf>,
}

impl<'n, 's> TeamsFolder<'n, 's> {
    pub(in crate::config) fn read(node: &'n Node<'s>, files: &Files) -> Result<Self, Problem> {
        let (setting, permits) = read_settings(node)?;
        let path = files.resolve(setting.text()?);
        let files = files_in(&path)
            .map_err(|error| setting.problem(format!("cannot read {}: {error}", path.display())))?;
        Ok(Self {
            path,
            setting,
            permits,
            files,
        })
    }

    /// Fails if one of the gateway's own files is in the folder.
    pub(super) fn check_excludes(&self, private: &[&Path]) -> Result<(), Problem> {
        let Some(folder) = real(&self.path) else {
            return Ok(());
        };
        for file in private {
            if real(file).is_some_and(|file| file.starts_with(&folder)) {
                let message = format!(
                    "a team could read {}, which is in this folder",
                    file.display()
                );
                return Err(self
                    .setting
                    .problem(message)
                    .hint("give the teams a folder of their own"));
            }
        }
        Ok(())
    }

    pub(in crate::config) fn team_files(&self) -> Vec<TeamFile<'_>> {
        let mut team_files = Vec::new();
        for path in &self.files {
            if let Some(name) = team_name(path) {
                team_files.push(TeamFile {
                    name,
                    path,
                    folder: &self.path,
                    permits: self
                        .permits
                        .get(name)
                        .map(Vec::as_slice)
                        .unwrap_or_default(),
                });
            }
        }
        team_files
    }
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
