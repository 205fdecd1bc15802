//! The files of a new server, which `init` and `add` both write.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use mcp_pep_policy::pins::Pins;

use super::hints::{all_hints, print_hints};
use super::proposal::Proposal;
use super::scaffold::Scaffold;
use super::schema::FileKind;
use crate::output::{counted, table};

pub(super) const PUBLIC_MODE: u32 = 0o644;
pub(super) const SECRET_MODE: u32 = 0o600;

/// The files made so far, each with its purpose. They are removed on drop, unless they are kept.
#[derive(Default)]
pub(super) struct CreatedFiles(Vec<(PathBuf, String)>);

impl CreatedFiles {
    pub(super) fn create(
        &mut self,
        path: PathBuf,
        text: &str,
        mode: u32,
        purpose: &str,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(
            !path.exists(),
            "{} is already there, and is not overwritten",
            path.display()
        );
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path);
        let mut file = file.with_context(|| format!("cannot create {}", path.display()))?;
        self.0.push((path, purpose.to_owned()));
        Ok(file.write_all(text.as_bytes())?)
    }

    /// Keeps the files, and returns a row for each.
    pub(super) fn keep(mut self) -> Vec<[String; 2]> {
        let mut rows = Vec::new();
        for (path, purpose) in self.0.drain(..) {
            rows.push([format!("wrote {}", path.display()), purpose]);
        }
        rows
    }
}

impl Drop for CreatedFiles {
    fn drop(&mut self) {
        for (path, _) in &self.0 {
            std::fs::remove_file(path).ok();
        }
    }
}

/// Creates the lock file, the first policy and its tests.
pub(super) fn create_server_files(
    created: &mut CreatedFiles,
    dir: &Path,
    scaffold: &Scaffold<'_>,
    pins: &Pins,
    has_schemas: bool,
) -> anyhow::Result<()> {
    let path = |extension: &str| dir.join(format!("{}.{extension}", scaffold.name));
    let with_schema = |kind: FileKind, text: String| {
        if has_schemas {
            kind.with_schema_comment(&text)
        } else {
            text
        }
    };
    let purpose = "the server's tool definitions; review them";
    created.create(path("lock.json"), &pins.render(), PUBLIC_MODE, purpose)?;

    let (allowed, excluded) = Scaffold::classify_tools(pins);
    let policy = with_schema(FileKind::Policy, scaffold.policy(&allowed, &excluded));
    let tools = counted(allowed.len() + excluded.len(), "tool");
    let purpose = format!("allows {} of {tools}", allowed.len());
    created.create(path("yaml"), &policy, PUBLIC_MODE, &purpose)?;

    let cases = with_schema(FileKind::Cases, scaffold.cases(&allowed, &excluded));
    created.create(path("test.yaml"), &cases, PUBLIC_MODE, "the policy's tests")
}

/// Prints a row for each file, and what the server's definitions call for a look at.
pub(super) fn print_created(
    out: &mut impl Write,
    rows: &[[String; 2]],
    proposal: &Proposal,
) -> io::Result<()> {
    table(out, rows)?;
    print_hints(out, &all_hints(&proposal.pins))?;
    proposal.print_notes(out)
}
