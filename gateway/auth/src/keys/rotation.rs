//! The keys that sign upstream tokens. A new one is published well before it signs, and an old one
//! until its last token has run out. No other key ever changes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, from_base64};
use mcp_pep_common::file_stamp::FileStamp;
use serde_json::json;

use super::file::{KeysFile, SigningKey};
use super::{Keys, KeysError, Signer};

/// Twice a token's life.
const RETIREMENT_SECONDS: i64 = 600;

pub(super) struct Signers {
    /// Each with the second from which it signs.
    all: Vec<(Signer, i64)>,
    stamp: Option<FileStamp>,
}

/// What `keys rotate` added.
pub struct Rotated {
    pub algorithm: String,
    pub id: String,
    pub signs_from: Timestamp,
}

/// `later` are the keys that were added after this one.
fn is_retired<'a>(
    algorithm: &str,
    mut later: impl Iterator<Item = (&'a str, i64)>,
    now: Timestamp,
) -> bool {
    later.any(|(other, from)| {
        other == algorithm && from.saturating_add(RETIREMENT_SECONDS) < now.as_second()
    })
}

impl Signers {
    pub(super) fn from_file(file: &KeysFile, stamp: Option<FileStamp>) -> Option<Self> {
        let signer = |stored: &SigningKey| {
            Some((
                Signer::from_der(&from_base64(&stored.key)?, &stored.alg, None)?,
                stored.signs_from,
            ))
        };
        Some(Self {
            all: file.signing.iter().map(signer).collect::<Option<_>>()?,
            stamp,
        })
    }
}

impl KeysFile {
    pub(super) fn add_signing_key(
        &mut self,
        algorithm: &str,
        signs_from: Timestamp,
    ) -> Option<Rotated> {
        let der = Signer::generate(algorithm)?;
        let id = Signer::from_der(&der, algorithm, None)?.id;
        self.signing.push(SigningKey {
            alg: algorithm.to_owned(),
            key: base64(der),
            signs_from: signs_from.as_second(),
        });
        Some(Rotated {
            algorithm: algorithm.to_owned(),
            id,
            signs_from,
        })
    }
}

impl Keys {
    pub fn create(path: &Path) -> Result<(), KeysError> {
        KeysFile::create(path)
    }

    /// Adds a key for `algorithm`, or for each algorithm in use, and drops those long retired.
    pub fn rotate(
        path: &Path,
        algorithm: Option<&str>,
        lead_time: Duration,
    ) -> Result<Vec<Rotated>, KeysError> {
        KeysFile::update(path, |file| {
            let (now, known) = (Timestamp::now(), std::mem::take(&mut file.signing));
            let all = || known.iter().map(|key| (key.alg.as_str(), key.signs_from));
            let is_in_use = |name: &str| all().any(|(used, _)| used == name);
            let is_rotated =
                |name: &str| algorithm.map_or_else(|| is_in_use(name), |only| only == name);
            let signs_from = now.checked_add(lead_time).ok()?;
            // A key that is still waiting must not take over from one that replaces it.
            let is_superseded =
                |key: &SigningKey| is_rotated(&key.alg) && key.signs_from > signs_from.as_second();
            let kept = known.iter().enumerate().filter(|(at, key)| {
                !is_superseded(key) && !is_retired(&key.alg, all().skip(at + 1), now)
            });
            file.signing.extend(kept.map(|(_, key)| key.clone()));
            super::ALGORITHMS
                .into_iter()
                .filter(|name| is_rotated(name))
                .map(|name| {
                    file.add_signing_key(name, if is_in_use(name) { signs_from } else { now })
                })
                .collect()
        })
    }

    /// Makes sure that there is a key for an algorithm that a server asks for.
    pub fn provide(&self, algorithm: &str) -> Result<(), KeysError> {
        self.refresh();
        if self
            .signers
            .load()
            .all
            .iter()
            .any(|(signer, _)| signer.algorithm == algorithm)
        {
            return Ok(());
        }
        let add = |file: &mut KeysFile| match file.signing.iter().any(|key| key.alg == algorithm) {
            true => Some(()),
            false => file.add_signing_key(algorithm, Timestamp::now()).map(drop),
        };
        KeysFile::update(&self.path, add).map(|()| self.refresh())
    }

    /// Follows the file, so that a rotation needs no reload.
    pub fn refresh(&self) {
        let stamp = FileStamp::of(&self.path);
        if self.signers.load().stamp == stamp {
            return;
        }
        let file = KeysFile::read(&self.path).map_err(|error| error.to_string());
        let usable = |file| {
            Signers::from_file(&file, stamp.clone()).filter(|signers| !signers.all.is_empty())
        };
        match file
            .and_then(|file| usable(file).ok_or_else(|| "a signing key is not valid".to_owned()))
        {
            Ok(signers) => {
                tracing::info!(keys = signers.all.len(), "the signing keys were read again");
                self.signers.store(Arc::new(signers));
                self.last_reload_error.lock().clear();
            }
            Err(cause)
                if std::mem::replace(&mut *self.last_reload_error.lock(), cause.clone())
                    != cause =>
            {
                tracing::warn!(
                    cause,
                    "cannot read the keys file again; the last good keys stay in use"
                );
            }
            Err(_) => {}
        }
    }

    /// Signs with the newest key whose time has come, or else with the one whose time comes first.
    pub fn sign(&self, algorithm: &str, claims: &str, now: Timestamp) -> Option<String> {
        let signers = self.signers.load();
        let candidates = || {
            signers
                .all
                .iter()
                .filter(|(signer, _)| signer.algorithm == algorithm)
        };
        let current = candidates()
            .filter(|(_, from)| *from <= now.as_second())
            .max_by_key(|(_, from)| *from);
        current
            .or_else(|| candidates().min_by_key(|(_, from)| *from))?
            .0
            .sign("at+jwt", claims)
    }

    pub fn key_set(&self) -> String {
        let (signers, now) = (self.signers.load(), Timestamp::now());
        let all = || {
            signers
                .all
                .iter()
                .map(|(signer, from)| (signer.algorithm.as_str(), *from))
        };
        let published = (signers.all.iter().enumerate())
            .filter(|(at, (signer, _))| !is_retired(&signer.algorithm, all().skip(at + 1), now));
        json!({ "keys": published.map(|(_, (signer, _))| &signer.jwk).collect::<Vec<_>>() })
            .to_string()
    }
}
