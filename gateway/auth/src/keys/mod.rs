//! The gateway's own keys: for its tokens, its audit trail, sealed ids and pseudonyms.

mod file;
mod rotation;
mod seal;
mod signer;
mod signing_keys;

use std::path::{Path, PathBuf};

use arc_swap::ArcSwap;
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use mcp_pep_common::encoding::{base64, from_base64, hex};
use mcp_pep_common::file_stamp::FileStamp;
use parking_lot::Mutex;

use crate::caller::Owner;
use file::KeysFile;
use signing_keys::Signers;

pub use file::KeysError;
pub use rotation::AddedKey;
pub use seal::{SealKind, Sealer};
pub use signer::{ALGORITHMS, Signer};

const MIN_SECRET_BYTES: usize = 32;
const FINGERPRINT_BYTES: usize = 16;

/// The keys in one keys file, parsed and ready for use.
pub struct Keys {
    pub sealer: Sealer,
    /// The key that signs the audit trail's checkpoints.
    pub audit: Ed25519KeyPair,
    pseudonym_key: hmac::Key,
    fingerprint_key: hmac::Key,
    signers: ArcSwap<Signers>,
    path: PathBuf,
    /// The reason that the last reload failed, remembered so that it is logged only once.
    last_reload_error: Mutex<String>,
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
        let file = KeysFile::read(path)?;
        Self::from_file(&file, path, stamp)
            .ok_or_else(|| KeysError::Damaged(path.into(), "a key is not valid".into()))
    }

    pub fn load_or_create(path: &Path) -> Result<Self, KeysError> {
        KeysFile::create_if_absent(path)?;
        Self::load(path)
    }

    fn from_file(file: &KeysFile, path: &Path, stamp: Option<FileStamp>) -> Option<Self> {
        let secret = from_base64(&file.secret)?;
        if secret.len() < MIN_SECRET_BYTES {
            return None;
        }
        let root = hmac::Key::new(hmac::HMAC_SHA256, &secret);
        let derive = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        Some(Self {
            sealer: Sealer::new(derive("seal").as_ref())?,
            pseudonym_key: hmac::Key::new(hmac::HMAC_SHA256, derive("pseudonym").as_ref()),
            fingerprint_key: hmac::Key::new(hmac::HMAC_SHA256, derive("fingerprint").as_ref()),
            audit: Ed25519KeyPair::from_pkcs8(&from_base64(&file.audit)?).ok()?,
            signers: ArcSwap::from_pointee(Signers::from_file(file, stamp)?),
            path: path.to_owned(),
            last_reload_error: Mutex::default(),
        })
    }

    /// The public key that verifies the audit trail's checkpoints, in base64url.
    pub fn audit_public_key(&self) -> String {
        base64(self.audit.public_key())
    }

    /// A keyed hash of `owner` and `parts`. It names an entry in the store without revealing either.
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

    /// A keyed hash that replaces `value`. It is always the same for one value, and is of no use
    /// without this gateway's keys.
    pub fn pseudonym(&self, value: &str) -> String {
        let tag = hmac::sign(&self.pseudonym_key, value.as_bytes());
        let prefix = tag.as_ref().get(..Self::PSEUDONYM_BYTES);
        base64(prefix.unwrap_or_default())
    }
}
