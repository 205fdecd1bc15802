//! The key that signs the audit trail's checkpoints, and the public halves of those before it.
//!
//! An old key does not vouch for its successor, since a thief of the old key could then name a
//! successor too. A verifier is given the list of public keys instead.

use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::signature::{ED25519_PUBLIC_KEY_LEN, Ed25519KeyPair, KeyPair};
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, from_base64};

use super::file::{KeysFile, RetiredAuditKey, generate_audit_key};
use super::{Keys, KeysError};

/// The audit key of one version of the keys file. Public keys are in base64url.
pub struct AuditKey {
    pair: Ed25519KeyPair,
    pub public_key: String,
    /// The public keys that signed before this one, oldest first.
    pub predecessors: Vec<String>,
}

impl AuditKey {
    /// Returns `None` if a key is not valid.
    pub(super) fn from_file(file: &KeysFile) -> Option<Self> {
        let pair = Ed25519KeyPair::from_pkcs8(&from_base64(&file.audit)?).ok()?;
        let mut predecessors = Vec::new();
        for retired in &file.retired_audit {
            from_base64(&retired.public_key).filter(|key| key.len() == ED25519_PUBLIC_KEY_LEN)?;
            predecessors.push(retired.public_key.clone());
        }
        Some(Self {
            public_key: base64(pair.public_key()),
            pair,
            predecessors,
        })
    }

    /// Returns the signature in base64url.
    pub fn sign(&self, text: &str) -> String {
        base64(self.pair.sign(text.as_bytes()))
    }

    /// Whether `other` is this key, or one that came after it.
    pub(super) fn is_continued_by(&self, other: &Self) -> bool {
        other.public_key == self.public_key || other.predecessors.contains(&self.public_key)
    }
}

impl Keys {
    pub fn audit_key(&self) -> Arc<AuditKey> {
        self.audit.load_full()
    }

    /// The public keys that verify the audit trail, oldest first and one to a line.
    pub fn audit_public_keys(&self) -> String {
        let key = self.audit.load();
        let mut keys = key.predecessors.clone();
        keys.push(key.public_key.clone());
        keys.join("\n")
    }

    /// Replaces the audit key, and returns the new public key. Only the public half of the old one
    /// stays in the file. No lead time is needed, since no replica reads another's signatures.
    pub fn rotate_audit_key(path: &Path) -> Result<String, KeysError> {
        KeysFile::update(path, |file| {
            file.upgrade(path)?;
            let old = AuditKey::from_file(file).ok_or_else(|| KeysError::invalid_key(path))?;
            file.retired_audit.push(RetiredAuditKey {
                public_key: old.public_key,
                retired_at: Timestamp::now().as_second(),
            });
            file.audit = generate_audit_key().ok_or(KeysError::NotGenerated)?;
            let new = AuditKey::from_file(file).ok_or(KeysError::NotGenerated)?;
            Ok(new.public_key)
        })
    }
}
