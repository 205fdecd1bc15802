//! What an operator may see of the keys: their ids, states and dates.

use std::cmp::Ordering;
use std::path::Path;

use jiff::Timestamp;

use super::audit_keys::AuditKey;
use super::file::KeysFile;
use super::secrets::current_position;
use super::signing_keys::Signers;
use super::{Keys, KeysError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The key opens or is published, and will seal or sign later.
    Waiting,
    Current,
    /// The key has been replaced, and still opens or verifies.
    Old,
    /// The secret opens nothing. Its pseudonyms can still be searched.
    Dropped,
}

impl KeyState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Current => "current",
            Self::Old => "old",
            Self::Dropped => "dropped",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Secret,
    Audit,
    Signing { algorithm: String },
}

impl KeyKind {
    /// A signing key goes by its algorithm.
    pub fn name(&self) -> &str {
        match self {
            Self::Secret => "secret",
            Self::Audit => "audit",
            Self::Signing { algorithm } => algorithm,
        }
    }
}

/// One key, without anything that is secret.
#[derive(Debug)]
pub struct ListedKey {
    pub kind: KeyKind,
    pub id: String,
    pub state: KeyState,
    /// When the key starts to be used. The file does not say for its first secret and audit key.
    pub from: Option<Timestamp>,
}

impl ListedKey {
    fn new(kind: KeyKind, id: &str, state: KeyState, from: Option<i64>) -> Self {
        Self {
            kind,
            id: id.to_owned(),
            state,
            from: from.and_then(|second| Timestamp::from_second(second).ok()),
        }
    }
}

impl Keys {
    /// Lists the secrets, the audit keys and the signing keys of a file, each oldest first.
    pub fn list(path: &Path) -> Result<Vec<ListedKey>, KeysError> {
        list_keys(KeysFile::read(path)?, path, Timestamp::now())
    }
}

/// Lists the keys of `file`, which was read from `path`.
pub(super) fn list_keys(
    mut file: KeysFile,
    path: &Path,
    now: Timestamp,
) -> Result<Vec<ListedKey>, KeysError> {
    file.upgrade(path)?;
    let invalid = || KeysError::invalid_key(path);
    let mut listed = list_secrets(&file, now).ok_or_else(invalid)?;
    listed.extend(list_audit_keys(&file).ok_or_else(invalid)?);
    listed.extend(list_signing_keys(&file, now).ok_or_else(invalid)?);
    Ok(listed)
}

fn list_secrets(file: &KeysFile, now: Timestamp) -> Option<Vec<ListedKey>> {
    let current = current_position(&file.secrets, now)?;
    let mut listed = Vec::new();
    for (position, secret) in file.secrets.iter().enumerate() {
        let state = match position.cmp(&current) {
            _ if secret.seal.is_none() => KeyState::Dropped,
            Ordering::Less => KeyState::Old,
            Ordering::Equal => KeyState::Current,
            Ordering::Greater => KeyState::Waiting,
        };
        listed.push(ListedKey::new(
            KeyKind::Secret,
            &secret.id(),
            state,
            secret.seals_from,
        ));
    }
    Some(listed)
}

fn list_audit_keys(file: &KeysFile) -> Option<Vec<ListedKey>> {
    let mut listed = Vec::new();
    let mut from = None;
    for retired in &file.retired_audit {
        listed.push(ListedKey::new(
            KeyKind::Audit,
            &retired.public_key,
            KeyState::Old,
            from,
        ));
        from = Some(retired.retired_at);
    }
    let current = AuditKey::from_file(file)?.public_key;
    listed.push(ListedKey::new(
        KeyKind::Audit,
        &current,
        KeyState::Current,
        from,
    ));
    Some(listed)
}

fn list_signing_keys(file: &KeysFile, now: Timestamp) -> Option<Vec<ListedKey>> {
    let signers = Signers::from_file(file)?;
    let mut listed = Vec::new();
    for key in &signers.keys {
        let signer = &key.signer;
        let state = if signers.current(&signer.algorithm, now)?.id == signer.id {
            KeyState::Current
        } else if key.signs_from > now.as_second() {
            KeyState::Waiting
        } else {
            KeyState::Old
        };
        listed.push(ListedKey::new(
            KeyKind::Signing {
                algorithm: signer.algorithm.clone(),
            },
            &signer.id,
            state,
            Some(key.signs_from),
        ));
    }
    Some(listed)
}
