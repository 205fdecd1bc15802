//! Reading and writing `keys.json`. A new file has format 1, which every version reads. It gets
//! format 2 when its secret or its audit key is first rotated.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use aws_lc_rs::signature::Ed25519KeyPair;
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, from_base64};
use serde::{Deserialize, Serialize};

use super::secrets::{StoreKeys, StoredSecret, generate_secret, split_root_secret};
use super::{KeysError, Signer};

const FIRST_FORMAT: u32 = 1;
const NEWEST_FORMAT: u32 = 2;
/// How long a key stays published after its successor starts to sign: twice a token's lifetime.
const RETIREMENT_SECONDS: i64 = 600;

/// The contents of the keys file. Every key is in base64url, and private keys are PKCS #8.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeysFile {
    version: u32,
    /// In format 1, the root secret. The keys in `secrets` and `store` are derived from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// The secrets, in the order in which they were added. None is ever removed from the list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) secrets: Vec<StoredSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) store: Option<StoreKeys>,
    /// The Ed25519 key of the audit trail.
    pub(super) audit: String,
    /// The audit keys before it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) retired_audit: Vec<RetiredAuditKey>,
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

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RetiredAuditKey {
    pub(super) public_key: String,
    /// The time of the rotation that replaced it, in seconds since the epoch.
    pub(super) retired_at: i64,
}

impl SigningKey {
    /// Returns `None` if the key is not valid.
    pub(super) fn signer(&self) -> Option<Signer> {
        Signer::from_der(&from_base64(&self.key)?, &self.alg, None)
    }
}

/// The one member that every format has.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

impl KeysFile {
    pub(super) fn read(path: &Path) -> Result<Self, KeysError> {
        let text = fs::read(path).map_err(|error| KeysError::Read(path.into(), error))?;
        let damaged = |reason| KeysError::Damaged(path.into(), reason);
        // Serde's own message is not shown, since it might quote a secret.
        let unexpected =
            |error: serde_json::Error| damaged(format!("unexpected JSON on line {}", error.line()));
        let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let Header { version } = serde_json::from_slice(json).map_err(unexpected)?;
        if !(FIRST_FORMAT..=NEWEST_FORMAT).contains(&version) {
            return Err(damaged(format!("it has format {version}")));
        }
        serde_json::from_slice(json).map_err(unexpected)
    }

    /// Reads a file of either format as one of format 2. The file itself is not changed.
    pub(super) fn read_upgraded(path: &Path) -> Result<Self, KeysError> {
        let mut file = Self::read(path)?;
        file.upgrade(path)?;
        Ok(file)
    }

    /// Replaces the root secret of format 1 by the keys that were derived from it, so that each of
    /// them can be kept or dropped by itself.
    pub(super) fn upgrade(&mut self, path: &Path) -> Result<(), KeysError> {
        if self.version == FIRST_FORMAT {
            let derived = self.secret.take().and_then(|root| split_root_secret(&root));
            let (secret, store) = derived.ok_or_else(|| KeysError::invalid_key(path))?;
            self.secrets = vec![secret];
            self.store = Some(store);
            self.version = NEWEST_FORMAT;
        }
        Ok(())
    }

    fn generate() -> Option<Self> {
        let mut file = Self {
            version: FIRST_FORMAT,
            secret: Some(generate_secret()?),
            secrets: Vec::new(),
            store: None,
            audit: generate_audit_key()?,
            retired_audit: Vec::new(),
            signing: Vec::new(),
        };
        file.add_signing_key("ES256", Timestamp::now())?;
        Some(file)
    }

    /// Generates a signing key, appends it and returns its id. Returns `None` if no key can be
    /// generated.
    pub(super) fn add_signing_key(
        &mut self,
        algorithm: &str,
        signs_from: Timestamp,
    ) -> Option<String> {
        let der = Signer::generate(algorithm)?;
        let id = Signer::from_der(&der, algorithm, None)?.id;
        self.signing.push(SigningKey {
            alg: algorithm.to_owned(),
            key: base64(der),
            signs_from: signs_from.as_second(),
        });
        Some(id)
    }

    /// Returns each signing key with the last second in which it is published. A key that has no
    /// successor is published for ever.
    pub(super) fn signing_keys_with_expiry(&self) -> Vec<(&SigningKey, i64)> {
        let mut keys = Vec::new();
        for (position, key) in self.signing.iter().enumerate() {
            let later_keys = self.signing.iter().skip(position + 1);
            let successors = later_keys.filter(|later| later.alg == key.alg);
            let replaced_at = successors.map(|successor| successor.signs_from).min();
            let published_until = replaced_at
                .unwrap_or(i64::MAX)
                .saturating_add(RETIREMENT_SECONDS);
            keys.push((key, published_until));
        }
        keys
    }

    /// Removes the signing keys that are no longer published.
    pub(super) fn remove_retired_signing_keys(&mut self, now: Timestamp) {
        let mut published = Vec::new();
        for (key, published_until) in self.signing_keys_with_expiry() {
            if now.as_second() <= published_until {
                published.push(key.clone());
            }
        }
        self.signing = published;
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
        let file = Self::generate().ok_or_else(|| io::Error::other(KeysError::NotGenerated))?;
        file.write(path, None)
    }

    pub(super) fn create_if_absent(path: &Path) -> Result<(), KeysError> {
        match Self::create(path) {
            Err(KeysError::Exists(_)) => Ok(()),
            created => created,
        }
    }

    /// Reads the file, applies `edit` and writes the file back, unless `edit` fails. The directory
    /// is locked meanwhile, so that two updates cannot lose a key.
    pub(super) fn update<T>(
        path: &Path,
        edit: impl FnOnce(&mut Self) -> Result<T, KeysError>,
    ) -> Result<T, KeysError> {
        let write_error = |error| KeysError::Write(path.into(), error);
        let real_path = path
            .canonicalize()
            .map_err(|error| KeysError::Read(path.into(), error))?;
        let dir = fs::File::open(parent_dir(&real_path)).map_err(write_error)?;
        dir.lock().map_err(write_error)?;

        let mut file = Self::read(&real_path)?;
        let result = edit(&mut file)?;
        let old = real_path.metadata().map_err(write_error)?;
        file.write(&real_path, Some(&old)).map_err(write_error)?;
        Ok(result)
    }
}

pub(super) fn generate_audit_key() -> Option<String> {
    let pair = Ed25519KeyPair::generate().ok()?;
    Some(base64(pair.to_pkcs8v1().ok()?))
}

fn parent_dir(path: &Path) -> &Path {
    path.parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
