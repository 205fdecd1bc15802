//! The texts of the policies that records name.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::yaml::Source;

use crate::folder::create_private_folder;

/// The subfolder of the trail that has the texts.
const POLICIES_FOLDER: &str = "policies";
const SEPARATOR: &str = "\n---\n";

/// A server's policy files as one text, which records name by its SHA-256.
#[derive(Clone, Debug, Default)]
pub struct PolicyText {
    pub digest: String,
    pub text: Arc<str>,
}

impl PolicyText {
    pub fn new(sources: &[Source]) -> Self {
        let texts: Vec<_> = sources.iter().map(|source| source.text.as_str()).collect();
        let text = texts.join(SEPARATOR);
        Self {
            digest: hex(sha256(&text)),
            text: text.into(),
        }
    }

    /// A policy that is written in `gateway.yaml` starts with blank space that keeps its line
    /// numbers. That space changes with the lines above it, and does not count here.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        let ours = self.text.split(SEPARATOR).map(str::trim);
        ours.eq(other.text.split(SEPARATOR).map(str::trim))
    }

    /// Returns where the trail in `folder` stores the text with this digest.
    pub fn path(folder: &Path, digest: &str) -> PathBuf {
        folder.join(POLICIES_FOLDER).join(format!("{digest}.yaml"))
    }

    /// Stores the text in the trail's `folder`, unless it is there. The file appears complete or
    /// not at all.
    pub fn keep(&self, folder: &Path) -> io::Result<()> {
        let path = Self::path(folder, &self.digest);
        if path.exists() {
            return Ok(());
        }
        let policies = folder.join(POLICIES_FOLDER);
        create_private_folder(&policies)?;
        let mut temporary = tempfile::NamedTempFile::new_in(policies)?;
        temporary.write_all(self.text.as_bytes())?;
        temporary.as_file().sync_all()?;
        temporary.persist(path)?;
        Ok(())
    }
}
