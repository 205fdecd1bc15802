//! `mcp-pep schema`: the JSON Schema of each kind of file.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::ValueEnum;
use mcp_pep_policy::{CASES_FILE_KEYS, POLICY_KEYS};
use mcp_pep_server::{GATEWAY_KEYS, SERVER_KEYS};

pub(super) const FOLDER: &str = "schemas";

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FileKind {
    /// gateway.yaml
    Gateway,
    /// A policy
    Policy,
    /// A policy's tests, *.test.yaml
    Cases,
    /// A team's file in `servers_dir`
    Server,
}

impl FileKind {
    /// Returns where `init` puts this schema.
    pub(super) fn path(self) -> String {
        format!(
            "{FOLDER}/{}.json",
            self.to_possible_value().unwrap_or_default().get_name()
        )
    }

    /// Returns `text` below the line that tells an editor of this schema.
    pub(super) fn with_schema_comment(self, text: &str) -> String {
        format!("# yaml-language-server: $schema={}\n{text}", self.path())
    }

    pub(super) fn schema(self) -> String {
        let schema = match self {
            Self::Gateway => GATEWAY_KEYS.json_schema("mcp-pep configuration", true),
            Self::Policy => POLICY_KEYS.json_schema("mcp-pep policy", false),
            Self::Cases => CASES_FILE_KEYS.json_schema("mcp-pep policy tests", false),
            Self::Server => SERVER_KEYS.json_schema("mcp-pep server of a team", true),
        };
        format!("{schema:#}\n")
    }
}

pub(crate) fn run(kind: FileKind) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(kind.schema().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
