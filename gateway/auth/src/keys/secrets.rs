//! The secrets, which seal values and make the trail's pseudonyms, and the keys that name entries
//! in the store. A new secret opens values at once, and seals them only after its lead time, so
//! that every replica can open what any other has sealed.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, from_base64, hex, sha256_array};
use serde::{Deserialize, Serialize};

const SECRET_BYTES: usize = 32;
const ID_BYTES: usize = 6;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredSecret {
    /// The key that seals and opens. A secret that was dropped has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seal: Option<String>,
    /// The key of the trail's pseudonyms. It outlasts a drop, so that old records can be searched.
    pub(super) pseudonym: String,
    /// The time from which the secret seals, in seconds since the epoch. The first has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seals_from: Option<i64>,
}

/// The keys that name entries in the store. They never change, since under new names every budget
/// would be full again, and every label gone.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoreKeys {
    pub(super) fingerprint: String,
    pub(super) pseudonym: String,
}

impl StoredSecret {
    /// A name for the secret that reveals nothing of it, and stays the same after a drop.
    pub(super) fn id(&self) -> String {
        let digest = sha256_array(format!("mcp-pep secret id\n{}", self.pseudonym));
        hex(digest.split_at(ID_BYTES).0)
    }

    pub(super) fn generate(seals_from: Timestamp) -> Option<Self> {
        Some(Self {
            seal: Some(generate_secret()?),
            pseudonym: generate_secret()?,
            seals_from: Some(seals_from.as_second()),
        })
    }
}

/// The position of the secret that seals at `now`: the last whose time has come. So a waiting
/// secret never takes over from one that was added after it.
pub(super) fn current_position(secrets: &[StoredSecret], now: Timestamp) -> Option<usize> {
    let has_started = |secret: &StoredSecret| {
        secret.seal.is_some() && secret.seals_from.is_none_or(|from| from <= now.as_second())
    };
    // A replica whose clock is behind may find the old secret dropped before the new one is due.
    let first_that_opens = || secrets.iter().position(|secret| secret.seal.is_some());
    secrets
        .iter()
        .rposition(has_started)
        .or_else(first_that_opens)
}

pub(super) fn generate_secret() -> Option<String> {
    let mut secret = [0; SECRET_BYTES];
    aws_lc_rs::rand::fill(&mut secret).ok()?;
    Some(base64(secret))
}

/// Returns `None` for a key that is not base64url, or is too short.
pub(super) fn hmac_key(stored: &str) -> Option<hmac::Key> {
    let bytes = from_base64(stored).filter(|bytes| bytes.len() >= SECRET_BYTES)?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// Derives the keys that the root secret of format 1 stands for.
pub(super) fn split_root_secret(root: &str) -> Option<(StoredSecret, StoreKeys)> {
    let root = hmac_key(root)?;
    let derive = |purpose: &str| base64(hmac::sign(&root, purpose.as_bytes()));
    let secret = StoredSecret {
        seal: Some(derive("seal")),
        pseudonym: derive("pseudonym"),
        seals_from: None,
    };
    let store = StoreKeys {
        fingerprint: derive("fingerprint"),
        pseudonym: derive("pseudonym"),
    };
    Some((secret, store))
}
