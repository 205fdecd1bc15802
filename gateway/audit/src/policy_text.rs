//! The texts of the policies that records name.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::yaml::Source;

use crate::folder::create_private_folder;

/// A server's policy files as one text, which records name by its SHA-256.
#[derive(Clone, Debug)]
pub struct PolicyText {
    pub digest: String,
    pub text: Arc<str>,
}

impl PolicyText {
    pub fn new(sources: &[Source]) -> Self {
        let text = sources
            .iter()
            .map(|source| source.text.as_str())
            .collect::<Vec<_>>()
            .join("\n---\n");
        Self {
            digest: hex(sha256(&text)),
            text: text.into(),
        }
    }

    pub fn path(folder: &Path, digest: &str) -> PathBuf {
        folder.join("policies").join(format!("{digest}.yaml"))
    }

    pub fn keep(&self, folder: &Path) -> io::Result<()> {
        let (path, policies) = (Self::path(folder, &self.digest), folder.join("policies"));
        if path.exists() {
            return Ok(());
        }
        create_private_folder(&policies)?;
        let mut temporary = tempfile::NamedTempFile::new_in(policies)?;
        temporary.write_all(self.text.as_bytes())?;
        temporary.as_file().sync_all()?;
        temporary.persist(path)?;
        Ok(())
    }
}
