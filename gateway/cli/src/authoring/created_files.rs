//! Creating several files, so that a command which fails leaves none of them behind.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Context;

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
