//! Where the audit commands find the trail and the gateway's keys.

use std::path::PathBuf;

use clap::Args;
use mcp_pep_audit::reader::TrailReader;
use mcp_pep_auth::keys::Keys;
use mcp_pep_server::Storage;

use crate::config_file::ConfigFile;

pub(super) fn keys(file: &ConfigFile) -> anyhow::Result<Keys> {
    Ok(Keys::load(&Storage::load(&file.config)?.keys_file)?)
}

#[derive(Args)]
pub(crate) struct Location {
    #[command(flatten)]
    pub(crate) file: ConfigFile,
    /// Read the audit trail in this folder, instead of the configured one
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Location {
    pub(crate) fn trail(&self) -> anyhow::Result<TrailReader> {
        let folder = match &self.dir {
            Some(folder) => folder.clone(),
            None => Storage::load(&self.file.config)?.audit_dir(),
        };
        Ok(TrailReader::open(&folder)?)
    }
}
