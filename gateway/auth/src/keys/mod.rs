//! The gateway's own keys: for its tokens, its audit trail, sealed ids and pseudonyms.

mod file;
mod rotation;
mod seal;
mod signer;

use std::path::{Path, PathBuf};

use arc_swap::ArcSwap;
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use mcp_pep_common::encoding::{base64, from_base64, hex};
use mcp_pep_common::file_stamp::FileStamp;
use parking_lot::Mutex;

use crate::caller::Owner;
use file::KeysFile;
use rotation::Signers;

pub use file::KeysError;
pub use rotation::Rotated;
pub use seal::{Sealed, Sealer};
pub use signer::{ALGORITHMS, Signer};

pub struct Keys {
    pub sealer: Sealer,
    pub audit: Ed25519KeyPair,
    pseudonym_key: hmac::Key,
    fingerprint_key: hmac::Key,
    signers: ArcSwap<Signers>,
    path: PathBuf,
    /// Why the file could not be read again, so that it is logged once.
    last_reload_error: Mutex<String>,
}

impl Keys {
    pub const PSEUDONYM_BYTES: usize = 15;

    pub fn load(path: &Path) -> Result<Self, KeysError> {
        let stamp = FileStamp::of(path);
        Self::from_file(&KeysFile::read(path)?, path, stamp)
            .ok_or_else(|| KeysError::Damaged(path.into(), "a key is not valid".into()))
    }

    pub fn load_or_create(path: &Path) -> Result<Self, KeysError> {
        KeysFile::create_if_absent(path)?;
        Self::load(path)
    }

    fn from_file(file: &KeysFile, path: &Path, stamp: Option<FileStamp>) -> Option<Self> {
        let root = hmac::Key::new(
            hmac::HMAC_SHA256,
            &from_base64(&file.secret).filter(|secret| secret.len() >= 32)?,
        );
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

    /// What verifies the audit trail's checkpoints.
    pub fn audit_public_key(&self) -> String {
        base64(self.audit.public_key())
    }

    /// Names something of one caller's in the store, without revealing it.
    pub fn fingerprint(&self, owner: &Owner, parts: &[&str]) -> String {
        let mut tag = hmac::Context::with_key(&self.fingerprint_key);
        tag.update(&owner.0);
        for part in parts {
            tag.update(&(part.len() as u64).to_be_bytes());
            tag.update(part.as_bytes());
        }
        hex(tag.sign().as_ref().get(..16).unwrap_or_default())
    }

    /// A stand-in for `value`: always the same one, and of no use without this gateway's keys.
    pub fn pseudonym(&self, value: &str) -> String {
        let tag = hmac::sign(&self.pseudonym_key, value.as_bytes());
        base64(
            tag.as_ref()
                .get(..Self::PSEUDONYM_BYTES)
                .unwrap_or_default(),
        )
    }
}
