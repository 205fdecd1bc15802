//! Rotating the keys that sign upstream tokens. A new key is published well before it signs, and
//! an old one stays published until its last token has expired.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_common::encoding::base64;

use super::file::{KeysFile, SigningKey};
use super::{ALGORITHMS, Keys, KeysError, Signer};

/// How long a key stays published after its successor starts to sign: twice a token's lifetime.
const RETIREMENT_SECONDS: i64 = 600;

/// A signing key that `keys rotate` added.
pub struct AddedKey {
    pub algorithm: String,
    pub id: String,
    pub signs_from: Timestamp,
}

impl Keys {
    /// Adds a key for `algorithm`, or for each algorithm in use, and drops retired keys. A key
    /// that replaces another starts to sign after `lead_time`.
    pub fn rotate(
        path: &Path,
        algorithm: Option<&str>,
        lead_time: Duration,
    ) -> Result<Vec<AddedKey>, KeysError> {
        KeysFile::update(path, |file| {
            file.rotate(algorithm, lead_time, Timestamp::now())
                .ok_or(KeysError::NotGenerated)
        })
    }
}

impl KeysFile {
    fn rotate(
        &mut self,
        only: Option<&str>,
        lead_time: Duration,
        now: Timestamp,
    ) -> Option<Vec<AddedKey>> {
        let signs_from = now.checked_add(lead_time).ok()?;
        let old_keys = std::mem::take(&mut self.signing);
        let is_in_use = |algorithm: &str| old_keys.iter().any(|key| key.alg == algorithm);
        let is_rotated = |algorithm: &str| match only {
            Some(only) => only == algorithm,
            None => is_in_use(algorithm),
        };

        for (index, key) in old_keys.iter().enumerate() {
            // A key that is still waiting must not take over from the key that replaces it.
            let is_superseded = is_rotated(&key.alg) && key.signs_from > signs_from.as_second();
            let mut later_keys = old_keys.iter().skip(index + 1);
            let is_retired = later_keys
                .any(|later| later.alg == key.alg && retires_predecessors(later.signs_from, now));
            if !is_superseded && !is_retired {
                self.signing.push(key.clone());
            }
        }

        let mut added = Vec::new();
        for algorithm in ALGORITHMS {
            if is_rotated(algorithm) {
                let start = if is_in_use(algorithm) {
                    signs_from
                } else {
                    now
                };
                added.push(self.add_signing_key(algorithm, start)?);
            }
        }
        Some(added)
    }

    /// Generates a signing key and appends it. Returns `None` if no key can be generated.
    pub(super) fn add_signing_key(
        &mut self,
        algorithm: &str,
        signs_from: Timestamp,
    ) -> Option<AddedKey> {
        let der = Signer::generate(algorithm)?;
        let id = Signer::from_der(&der, algorithm, None)?.id;
        self.signing.push(SigningKey {
            alg: algorithm.to_owned(),
            key: base64(der),
            signs_from: signs_from.as_second(),
        });
        Some(AddedKey {
            algorithm: algorithm.to_owned(),
            id,
            signs_from,
        })
    }
}

/// Whether a key has signed for so long that the earlier keys of its algorithm are retired.
pub(super) fn retires_predecessors(signs_from: i64, now: Timestamp) -> bool {
    signs_from.saturating_add(RETIREMENT_SECONDS) < now.as_second()
}
