//! `keys.json`, format 1.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::Ed25519KeyPair;
use jiff::Timestamp;
use mcp_pep_common::encoding::base64;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error("cannot read the keys in {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write keys to {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} exists already, and is left as it is")]
    Exists(PathBuf),
    #[error("{0} is not a keys file that this version can read: {1}")]
    Damaged(PathBuf, String),
}

/// Secrets are base64url; private keys are PKCS #8.
#[derive(Serialize, Deserialize)]
pub(super) struct KeysFile {
    version: u32,
    pub(super) secret: String,
    pub(super) audit: String,
    pub(super) signing: Vec<SigningKey>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SigningKey {
    pub(super) alg: String,
    pub(super) key: String,
    /// Seconds since the epoch.
    pub(super) signs_from: i64,
}

impl KeysFile {
    pub(super) fn read(path: &Path) -> Result<Self, KeysError> {
        let text = fs::read(path).map_err(|error| KeysError::Read(path.into(), error))?;
        // Serde's own message might quote a secret.
        let file: Self = serde_json::from_slice(&text).map_err(|error| {
            KeysError::Damaged(
                path.into(),
                format!("unexpected JSON on line {}", error.line()),
            )
        })?;
        match file.version {
            FORMAT => Ok(file),
            other => Err(KeysError::Damaged(
                path.into(),
                format!("it has format {other}"),
            )),
        }
    }

    fn generate() -> Option<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).ok()?;
        let audit = base64(Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?);
        let mut file = Self {
            version: FORMAT,
            secret: base64(secret),
            audit,
            signing: Vec::new(),
        };
        file.add_signing_key("ES256", Timestamp::now())
            .map(|_| file)
    }

    /// The file appears whole or not at all. A new one is readable by its owner only.
    fn write(&self, path: &Path, replaces: Option<&fs::Metadata>) -> io::Result<()> {
        let mut temp_file = tempfile::NamedTempFile::new_in(parent_dir(path))?;
        temp_file.write_all(&serde_json::to_vec_pretty(self)?)?;
        temp_file.as_file().sync_all()?;
        match replaces {
            // Root may rotate the keys of a gateway that reads them as their owner, or through their group.
            Some(old) => {
                fchown(&temp_file, Some(old.uid()), Some(old.gid()))?;
                temp_file.as_file().set_permissions(old.permissions())?;
                temp_file.persist(path)?
            }
            None => temp_file.persist_noclobber(path)?,
        };
        fs::File::open(parent_dir(path))?.sync_all()
    }

    /// Never replaces a file, so of two replicas that race, one wins.
    pub(super) fn create(path: &Path) -> Result<(), KeysError> {
        let create = || {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(parent_dir(path))?;
            Self::generate()
                .ok_or_else(key_generation_error)?
                .write(path, None)
        };
        if path.symlink_metadata().is_ok() {
            return Err(KeysError::Exists(path.into()));
        }
        create().map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => KeysError::Exists(path.into()),
            _ => KeysError::Write(path.into(), error),
        })
    }

    pub(super) fn create_if_absent(path: &Path) -> Result<(), KeysError> {
        match Self::create(path) {
            Err(KeysError::Exists(_)) => Ok(()),
            created => created,
        }
    }

    /// Under a lock on the folder, so that two changes cannot lose a key between them.
    pub(super) fn update<T>(
        path: &Path,
        update: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Result<T, KeysError> {
        let write_error = |error| KeysError::Write(path.into(), error);
        let real = path
            .canonicalize()
            .map_err(|error| KeysError::Read(path.into(), error))?;
        let dir = fs::File::open(parent_dir(&real)).map_err(write_error)?;
        dir.lock().map_err(write_error)?;
        let mut file = Self::read(&real)?;
        let result = update(&mut file)
            .ok_or_else(key_generation_error)
            .map_err(write_error)?;
        real.metadata()
            .and_then(|old| file.write(&real, Some(&old)))
            .map_err(write_error)?;
        Ok(result)
    }
}

fn parent_dir(path: &Path) -> &Path {
    path.parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn key_generation_error() -> io::Error {
    io::Error::other("a key cannot be made")
}
