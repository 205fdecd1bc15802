//! The files of a new server, which `init` and `add` both write.

use std::io::{self, Write};
use std::path::Path;

use mcp_pep_policy::pins::Pins;

use super::created_files::{CreatedFiles, PUBLIC_MODE};
use super::hints::{all_hints, print_hints};
use super::proposal::Proposal;
use super::scaffold::Scaffold;
use super::schema::FileKind;
use crate::output::{counted, table};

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

/// Prints a row for each file, and then the hints and notes about the server's definitions.
pub(super) fn print_created(
    out: &mut impl Write,
    rows: &[[String; 2]],
    proposal: &Proposal,
) -> io::Result<()> {
    table(out, rows)?;
    print_hints(out, &all_hints(&proposal.pins))?;
    proposal.print_notes(out)
}
