//! Dropping secrets and signing keys, so that whoever has a copy of one can no longer use it.

use std::path::Path;

use jiff::Timestamp;

use super::file::KeysFile;
use super::listing::list_keys;
use super::{KeyKind, KeyState, Keys, KeysError, ListedKey};

#[derive(Clone, Copy)]
pub enum KeysToDrop<'a> {
    /// The keys with these ids, as `keys list` shows them.
    Ids(&'a [String]),
    /// Every secret and signing key that has been replaced.
    Old,
}

impl Keys {
    /// Drops keys from the file, and returns them. If one cannot be dropped, none is.
    pub fn drop_keys(path: &Path, selection: KeysToDrop<'_>) -> Result<Vec<ListedKey>, KeysError> {
        KeysFile::update(path, |file| {
            let now = Timestamp::now();
            // The listing gets a copy, so that a file of format 1 keeps that format.
            let selected = select(list_keys(file.clone(), path, now)?, selection)?;
            let is_selected = |id: &str| selected.iter().any(|key| key.id == id);
            for secret in &mut file.secrets {
                if is_selected(&secret.id()) {
                    secret.seal = None;
                }
            }
            // A retired key would be published again if the key that replaced it were gone.
            file.remove_retired_signing_keys(now);
            file.signing
                .retain(|key| key.signer().is_none_or(|signer| !is_selected(&signer.id)));
            Ok(selected)
        })
    }
}

fn select(
    mut keys: Vec<ListedKey>,
    selection: KeysToDrop<'_>,
) -> Result<Vec<ListedKey>, KeysError> {
    match selection {
        KeysToDrop::Old => {
            keys.retain(|key| key.state == KeyState::Old && key.kind != KeyKind::Audit)
        }
        KeysToDrop::Ids(ids) => {
            for id in ids {
                let key = keys.iter().find(|key| key.id == *id);
                check_droppable(key.ok_or_else(|| KeysError::UnknownKey(id.clone()))?)?;
            }
            keys.retain(|key| ids.contains(&key.id));
        }
    }
    Ok(keys)
}

fn check_droppable(key: &ListedKey) -> Result<(), KeysError> {
    let id = key.id.clone();
    match (&key.kind, key.state) {
        (KeyKind::Audit, _) => Err(KeysError::AuditKeyNotDroppable(id)),
        (KeyKind::Secret, KeyState::Current) => Err(KeysError::SecretInUse(id)),
        (KeyKind::Signing { algorithm }, KeyState::Current) => Err(KeysError::SigningKeyInUse {
            algorithm: algorithm.clone(),
            id,
        }),
        _ => Ok(()),
    }
}
