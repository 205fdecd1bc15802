//! The gateway's own keys: for its tokens, its audit trail, sealed ids and pseudonyms.

mod audit_keys;
mod dropping;
mod error;
mod file;
mod listing;
mod reload;
mod rotation;
mod seal;
mod secret_ring;
mod secrets;
mod signer;
mod signing_keys;

use std::path::{Path, PathBuf};

use arc_swap::ArcSwap;
use aws_lc_rs::hmac;
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, hex};
use mcp_pep_common::file_stamp::FileStamp;
use parking_lot::Mutex;

use crate::caller::Owner;
use file::KeysFile;
use reload::ReloadState;
use secret_ring::SecretRing;
use secrets::hmac_key;
use signing_keys::Signers;

pub use audit_keys::AuditKey;
pub use dropping::KeysToDrop;
pub use error::KeysError;
pub use listing::{KeyKind, KeyState, ListedKey};
pub use rotation::{AddedKey, AddedSecret};
pub use seal::{SealKind, Sealer};
pub use secret_ring::Generation;
pub use signer::{ALGORITHMS, Signer};

const FINGERPRINT_BYTES: usize = 16;

/// The keys in one keys file, parsed and ready for use.
pub struct Keys {
    pub sealer: Sealer,
    audit: ArcSwap<AuditKey>,
    store_pseudonym_key: hmac::Key,
    fingerprint_key: hmac::Key,
    signers: ArcSwap<Signers>,
    path: PathBuf,
    reload: Mutex<ReloadState>,
}

impl Keys {
    /// The length of a pseudonym before it is encoded.
    pub const PSEUDONYM_BYTES: usize = 15;

    /// Creates a keys file. An existing file is an error, and is left as it is.
    pub fn create(path: &Path) -> Result<(), KeysError> {
        KeysFile::create(path)
    }

    pub fn load(path: &Path) -> Result<Self, KeysError> {
        // The stamp is taken first, so that a change during the read is noticed later.
        let stamp = FileStamp::of(path);
        let file = KeysFile::read_upgraded(path)?;
        Self::from_file(&file, path, stamp).ok_or_else(|| KeysError::invalid_key(path))
    }

    pub fn load_or_create(path: &Path) -> Result<Self, KeysError> {
        KeysFile::create_if_absent(path)?;
        Self::load(path)
    }

    fn from_file(file: &KeysFile, path: &Path, stamp: Option<FileStamp>) -> Option<Self> {
        let store = file.store.as_ref()?;
        Some(Self {
            sealer: Sealer::new(SecretRing::new(&file.secrets, Timestamp::now())?),
            audit: ArcSwap::from_pointee(AuditKey::from_file(file)?),
            store_pseudonym_key: hmac_key(&store.pseudonym)?,
            fingerprint_key: hmac_key(&store.fingerprint)?,
            signers: ArcSwap::from_pointee(Signers::from_file(file)?),
            path: path.to_owned(),
            reload: Mutex::new(ReloadState {
                stamp,
                last_error: String::new(),
            }),
        })
    }

    /// The id of the secret that seals, as `keys list` shows it.
    pub fn secret_id(&self) -> String {
        self.sealer.secrets.load().current.id.clone()
    }

    /// A keyed hash of `owner` and `parts`. It names an entry in the store without revealing either.
    /// No rotation changes it, so it must never serve as proof of anything.
    pub fn fingerprint(&self, owner: &Owner, parts: &[&str]) -> String {
        let mut context = hmac::Context::with_key(&self.fingerprint_key);
        context.update(&owner.0);
        for part in parts {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part.as_bytes());
        }
        let tag = context.sign();
        hex(tag.as_ref().get(..FINGERPRINT_BYTES).unwrap_or_default())
    }

    /// A keyed hash that replaces `value` in the audit trail, and is of no use without this
    /// gateway's keys. It changes when the secret is rotated.
    pub fn pseudonym(&self, value: &str) -> String {
        pseudonym_under(&self.sealer.secrets.load().current.pseudonym_key, value)
    }

    /// Every pseudonym that `value` may have in the audit trail: one for each secret.
    pub fn all_pseudonyms(&self, value: &str) -> Vec<String> {
        let secrets = self.sealer.secrets.load();
        let keys = secrets.pseudonym_keys.iter();
        keys.map(|key| pseudonym_under(key, value)).collect()
    }

    /// The pseudonym of `value` in the store. No rotation changes it.
    pub fn store_pseudonym(&self, value: &str) -> String {
        pseudonym_under(&self.store_pseudonym_key, value)
    }
}

fn pseudonym_under(key: &hmac::Key, value: &str) -> String {
    let tag = hmac::sign(key, value.as_bytes());
    let prefix = tag.as_ref().get(..Keys::PSEUDONYM_BYTES);
    base64(prefix.unwrap_or_default())
}
