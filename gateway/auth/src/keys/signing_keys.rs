//! The signing keys of a running gateway: which one signs, and which are published.

use jiff::Timestamp;
use serde_json::json;

use super::file::KeysFile;
use super::{Keys, KeysError, Signer};

/// The parsed signing keys of one version of the keys file.
pub(super) struct Signers {
    /// The keys, in the order in which they were added.
    pub(super) keys: Vec<ScheduledSigner>,
}

pub(super) struct ScheduledSigner {
    pub(super) signer: Signer,
    /// The time from which the key signs, in seconds since the epoch.
    pub(super) signs_from: i64,
    published_until: i64,
}

impl Signers {
    /// Parses the file's signing keys. Returns `None` if any of them is not valid.
    pub(super) fn from_file(file: &KeysFile) -> Option<Self> {
        let mut keys = Vec::new();
        for (stored, published_until) in file.signing_keys_with_expiry() {
            keys.push(ScheduledSigner {
                signer: stored.signer()?,
                signs_from: stored.signs_from,
                published_until,
            });
        }
        Some(Self { keys })
    }

    fn with_algorithm(&self, algorithm: &str) -> impl Iterator<Item = &ScheduledSigner> {
        self.keys
            .iter()
            .filter(move |key| key.signer.algorithm == algorithm)
    }

    /// The key that started to sign most recently, or else the one that starts first.
    pub(super) fn current(&self, algorithm: &str, now: Timestamp) -> Option<&Signer> {
        let latest_started = self
            .with_algorithm(algorithm)
            .filter(|key| key.signs_from <= now.as_second())
            .max_by_key(|key| key.signs_from);
        let key = match latest_started {
            Some(key) => key,
            None => self
                .with_algorithm(algorithm)
                .min_by_key(|key| key.signs_from)?,
        };
        Some(&key.signer)
    }
}

impl Keys {
    /// Signs an access token with the key for `algorithm` that is current at `now`.
    pub fn sign(&self, algorithm: &str, claims: &str, now: Timestamp) -> Option<String> {
        let signers = self.signers.load();
        signers.current(algorithm, now)?.sign("at+jwt", claims)
    }

    /// The JWK Set that upstreams verify tokens with. It has every key that is not retired.
    pub fn key_set(&self) -> String {
        let signers = self.signers.load();
        let now = Timestamp::now();
        let mut published = Vec::new();
        for key in &signers.keys {
            if now.as_second() <= key.published_until {
                published.push(&key.signer.jwk);
            }
        }
        json!({ "keys": published }).to_string()
    }

    /// Adds a key for `algorithm` to the file, unless it has one.
    pub fn ensure_signing_key(&self, algorithm: &str) -> Result<(), KeysError> {
        self.refresh();
        let has_key = self
            .signers
            .load()
            .with_algorithm(algorithm)
            .next()
            .is_some();
        if has_key {
            return Ok(());
        }
        KeysFile::update(&self.path, |file| {
            // Another replica may have added the key while this one waited for the lock.
            if !file.signing.iter().any(|key| key.alg == algorithm) {
                file.add_signing_key(algorithm, Timestamp::now())
                    .ok_or(KeysError::NotGenerated)?;
            }
            Ok(())
        })?;
        self.refresh();
        Ok(())
    }
}
