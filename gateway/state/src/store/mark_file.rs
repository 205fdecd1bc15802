//! The file in `state_dir` in which a gateway keeps its copy of the store's mark.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// The contents of `store-mark.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct MarkFile {
    version: u32,
    /// Which store the mark is from. Another kind of store, or another prefix, is a deliberate
    /// fresh start.
    pub(super) store: String,
    pub(super) mark: String,
}

impl MarkFile {
    pub(super) fn new(store: String, mark: String) -> Self {
        Self {
            version: FORMAT,
            store,
            mark,
        }
    }

    /// Reads the file, if there is one.
    pub(super) fn read(path: &Path) -> Result<Option<Self>, Box<dyn Error>> {
        let text = match std::fs::read(path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let file: Self = serde_json::from_slice(&text)?;
        if file.version > FORMAT {
            return Err(format!("it has format {}", file.version).into());
        }
        Ok(Some(file))
    }

    /// Replaces the file atomically.
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut temp_file = tempfile::NamedTempFile::new_in(folder)?;
        temp_file.write_all(&serde_json::to_vec(self)?)?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(path)?;
        Ok(())
    }
}
