//! Configurations in a temporary folder.

use std::fs;

use mcp_pep_server::Config;
use tempfile::TempDir;

pub(crate) const ISSUERS: &str = "issuers: [{ issuer: 'https://id.example' }]";

/// A `gateway.yaml` with one HTTP server, which has `settings` too.
pub(crate) fn with_server(settings: &str) -> String {
    format!(
        "{ISSUERS}\nservers:\n  a: {{ url: 'http://a.example/mcp', policy: {{ rules: [] }}, {settings} }}\n"
    )
}

pub(crate) fn folder_with(config: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("gateway.yaml"), config).unwrap();
    folder
}

pub(crate) fn load_in(folder: &TempDir) -> Result<Config, String> {
    Config::load(&folder.path().join("gateway.yaml")).map_err(|problems| problems.to_string())
}

pub(crate) fn load(config: &str) -> Result<Config, String> {
    load_in(&folder_with(config))
}
