//! Reading and writing `keys.json`, format 1.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::Ed25519KeyPair;
use jiff::Timestamp;
use mcp_pep_common::encoding::base64;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// Why the keys file could not be read or written.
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

/// The contents of the keys file. Every key is in base64url, and private keys are PKCS #8.
#[derive(Serialize, Deserialize)]
pub(super) struct KeysFile {
    version: u32,
    /// The root secret, from which the keys for sealing, pseudonyms and fingerprints are derived.
    pub(super) secret: String,
    /// The Ed25519 key of the audit trail.
    pub(super) audit: String,
    /// The keys for upstream tokens, in the order in which they were added.
    pub(super) signing: Vec<SigningKey>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SigningKey {
    pub(super) alg: String,
    pub(super) key: String,
    /// The time from which the key signs, in seconds since the epoch.
    pub(super) signs_from: i64,
}

impl KeysFile {
    pub(super) fn read(path: &Path) -> Result<Self, KeysError> {
        let text = fs::read(path).map_err(|error| KeysError::Read(path.into(), error))?;
        let damaged = |reason| KeysError::Damaged(path.into(), reason);
        // Serde's own message is not shown, since it might quote a secret.
        let file: Self = serde_json::from_slice(&text)
            .map_err(|error| damaged(format!("unexpected JSON on line {}", error.line())))?;
        if file.version != FORMAT {
            return Err(damaged(format!("it has format {}", file.version)));
        }
        Ok(file)
    }

    fn generate() -> Option<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).ok()?;
        let audit_key = Ed25519KeyPair::generate().ok()?;
        let mut file = Self {
            version: FORMAT,
            secret: base64(secret),
            audit: base64(audit_key.to_pkcs8v1().ok()?),
            signing: Vec::new(),
        };
        file.add_signing_key("ES256", Timestamp::now())?;
        Some(file)
    }

    /// Writes the file atomically. A new file is readable by its owner only.
    fn write(&self, path: &Path, replaces: Option<&fs::Metadata>) -> io::Result<()> {
        let dir = parent_dir(path);
        let mut temp_file = tempfile::NamedTempFile::new_in(dir)?;
        temp_file.write_all(&serde_json::to_vec_pretty(self)?)?;
        temp_file.as_file().sync_all()?;
        if let Some(old) = replaces {
            // The owner, group and mode are copied, because root may rotate the keys of a gateway
            // that reads them as their owner or through their group.
            let new = temp_file.as_file().metadata()?;
            // A sandbox such as the systemd unit's forbids the call, even if it changes nothing.
            if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
                fchown(&temp_file, Some(old.uid()), Some(old.gid()))?;
            }
            temp_file.as_file().set_permissions(old.permissions())?;
            temp_file.persist(path)?;
        } else {
            temp_file.persist_noclobber(path)?;
        }
        fs::File::open(dir)?.sync_all()
    }

    /// Creates a file with new keys. It never replaces one, so of two replicas that race, one wins.
    pub(super) fn create(path: &Path) -> Result<(), KeysError> {
        if path.symlink_metadata().is_ok() {
            return Err(KeysError::Exists(path.into()));
        }
        Self::write_new(path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => KeysError::Exists(path.into()),
            _ => KeysError::Write(path.into(), error),
        })
    }

    fn write_new(path: &Path) -> io::Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parent_dir(path))?;
        let file = Self::generate().ok_or_else(key_generation_error)?;
        file.write(path, None)
    }

    pub(super) fn create_if_absent(path: &Path) -> Result<(), KeysError> {
        match Self::create(path) {
            Err(KeysError::Exists(_)) => Ok(()),
            created => created,
        }
    }

    /// Reads the file, applies `edit` and writes the file back. `edit` returns `None` if it cannot
    /// generate a key. The directory is locked meanwhile, so that two updates cannot lose a key.
    pub(super) fn update<T>(
        path: &Path,
        edit: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Result<T, KeysError> {
        let write_error = |error| KeysError::Write(path.into(), error);
        let real_path = path
            .canonicalize()
            .map_err(|error| KeysError::Read(path.into(), error))?;
        let dir = fs::File::open(parent_dir(&real_path)).map_err(write_error)?;
        dir.lock().map_err(write_error)?;

        let mut file = Self::read(&real_path)?;
        let result = edit(&mut file).ok_or_else(|| write_error(key_generation_error()))?;
        let old = real_path.metadata().map_err(write_error)?;
        file.write(&real_path, Some(&old)).map_err(write_error)?;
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
