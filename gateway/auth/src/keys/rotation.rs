//! Adding signing keys and secrets. A new one is known to every reader well before it is used, and
//! an old one stays until nothing needs it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::file::KeysFile;
use super::secrets::StoredSecret;
use super::{ALGORITHMS, Keys, KeysError};

/// A value that does not open is tried under every secret, so their number is bounded.
const MAX_OPENING_SECRETS: usize = 8;

/// A signing key that `keys rotate` added.
pub struct AddedKey {
    pub algorithm: String,
    pub id: String,
    pub signs_from: Timestamp,
}

/// A secret that `keys rotate --secret` added.
pub struct AddedSecret {
    pub id: String,
    pub seals_from: Timestamp,
}

impl Keys {
    /// Adds a key for `algorithm`, or for each algorithm in use, and removes retired keys. A key
    /// that replaces another starts to sign after `lead_time`.
    pub fn rotate(
        path: &Path,
        algorithm: Option<&str>,
        lead_time: Duration,
    ) -> Result<Vec<AddedKey>, KeysError> {
        KeysFile::update(path, |file| {
            rotate_signing_keys(file, algorithm, lead_time).ok_or(KeysError::NotGenerated)
        })
    }

    /// Adds a secret, which starts to seal after `lead_time`.
    pub fn rotate_secret(path: &Path, lead_time: Duration) -> Result<AddedSecret, KeysError> {
        KeysFile::update(path, |file| {
            file.upgrade(path)?;
            let opening = file.secrets.iter().filter(|secret| secret.seal.is_some());
            if opening.count() >= MAX_OPENING_SECRETS {
                return Err(KeysError::TooManySecrets(MAX_OPENING_SECRETS));
            }
            let seals_from = Timestamp::now()
                .checked_add(lead_time)
                .map_err(|_| KeysError::NotGenerated)?;
            let secret = StoredSecret::generate(seals_from).ok_or(KeysError::NotGenerated)?;
            let id = secret.id();
            file.secrets.push(secret);
            Ok(AddedSecret { id, seals_from })
        })
    }
}

fn rotate_signing_keys(
    file: &mut KeysFile,
    only: Option<&str>,
    lead_time: Duration,
) -> Option<Vec<AddedKey>> {
    let now = Timestamp::now();
    let after_lead_time = now.checked_add(lead_time).ok()?;
    file.remove_retired_signing_keys(now);
    let mut added = Vec::new();
    for algorithm in ALGORITHMS {
        let is_in_use = file.signing.iter().any(|key| key.alg == algorithm);
        let is_rotated = match only {
            Some(only) => only == algorithm,
            None => is_in_use,
        };
        if !is_rotated {
            continue;
        }
        let signs_from = if is_in_use { after_lead_time } else { now };
        // A key that is still waiting must not take over from the key that replaces it.
        file.signing
            .retain(|key| key.alg != algorithm || key.signs_from <= signs_from.as_second());
        added.push(AddedKey {
            algorithm: algorithm.to_owned(),
            id: file.add_signing_key(algorithm, signs_from)?,
            signs_from,
        });
    }
    Some(added)
}
