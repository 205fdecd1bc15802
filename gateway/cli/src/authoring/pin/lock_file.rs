//! One server's lock file on disk, and what gateways have withheld under it.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use mcp_pep_policy::pins::{Names, Pins};
use mcp_pep_policy::yaml::Source;
use mcp_pep_server::{Config, ServerConfig, Sighting};

use crate::authoring::hints::title;

#[derive(Default)]
pub(super) struct LockFile {
    pub(super) exists: bool,
    pub(super) pins: Pins,
    /// All that gateways refuse: what the file withholds, and what they have found changed.
    pub(super) withheld: Names,
    pub(super) sightings: Vec<Sighting>,
    /// Why the gateways' findings and sightings are not known, if they are not.
    pub(super) store_problem: Option<String>,
}

impl LockFile {
    pub(super) fn read(
        config: &Config,
        server: &ServerConfig,
        path: &Path,
    ) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let text = match std::fs::read_to_string(path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => return Err(error).context(format!("cannot read {name}")),
        };
        let source = Source { name, text };
        let pins = Pins::read(&source)
            .map_err(|problem| problem.hint("restore it, or remove it to pin everything anew"))?;
        let mut lock = Self {
            exists: true,
            withheld: pins.withheld.clone(),
            pins,
            ..Self::default()
        };
        let observations = mcp_pep_server::observations(config, server, &source.text);
        match crate::runtime::runtime()?.block_on(observations) {
            Ok(Some(observations)) => {
                lock.withheld.extend(observations.findings);
                lock.sightings = observations.sightings;
            }
            Ok(None) => {
                let folder = config.storage().state_dir.display();
                lock.store_problem = Some(format!("there is no store in {folder}"));
            }
            Err(cause) => lock.store_problem = Some(format!("the store cannot be read: {cause}")),
        }
        Ok(lock)
    }
}

/// The file is renamed into place, so that a watching gateway never sees half of it.
pub(super) fn write(path: &Path, pins: &Pins) -> anyhow::Result<()> {
    let write = || {
        // A symbolic link stays one. A first lock file has no path to resolve yet.
        let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.write_all(pins.render().as_bytes())?;
        draft
            .as_file()
            .set_permissions(std::fs::Permissions::from_mode(0o644))?;
        io::Result::Ok(draft.persist(&path)?)
    };
    write()
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Prints what follows from a file that has just been written.
pub(super) fn print_next_steps(out: &mut impl Write, pins: &Pins) -> io::Result<()> {
    for (section, name) in &pins.withheld {
        let title = title(*section, name);
        writeln!(
            out,
            "The {title} is refused until `mcp-pep pin` approves it."
        )?;
    }
    writeln!(out, "Run `mcp-pep check`, then reload the gateway.")?;
    if pins.next.is_some() {
        writeln!(
            out,
            "Both versions are then accepted. End the upgrade with `mcp-pep pin --promote`, or after a rollback with `--drop-next`."
        )?;
    }
    Ok(())
}
