//! The secrets of a running gateway, parsed and in the order in which they are tried.

use aws_lc_rs::aead::{AES_256_GCM_SIV, LessSafeKey, UnboundKey};
use aws_lc_rs::hmac;
use jiff::Timestamp;
use mcp_pep_common::encoding::from_base64;

use super::secrets::{StoredSecret, current_position, hmac_key};

/// A secret's position in the keys file. A later secret has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u32);

/// A secret that has not been dropped.
pub(super) struct Secret {
    pub(super) generation: Generation,
    pub(super) id: String,
    pub(super) seal_key: LessSafeKey,
    pub(super) pseudonym_key: hmac::Key,
}

/// The secrets as they stand at one time. The one that seals is chosen when the ring is made, so
/// that no call reads the clock for it.
pub(super) struct SecretRing {
    pub(super) current: Secret,
    /// The secrets that only open, newest first.
    others: Vec<Secret>,
    /// The pseudonym key of every secret, dropped or not.
    pub(super) pseudonym_keys: Vec<hmac::Key>,
    pub(super) stored: Vec<StoredSecret>,
}

impl SecretRing {
    /// Returns `None` if a key is not valid, or if no secret can seal.
    pub(super) fn new(stored: &[StoredSecret], now: Timestamp) -> Option<Self> {
        let current_position = current_position(stored, now)?;
        let mut current = None;
        let mut others = Vec::new();
        let mut pseudonym_keys = Vec::new();
        for (position, entry) in stored.iter().enumerate().rev() {
            let pseudonym_key = hmac_key(&entry.pseudonym)?;
            pseudonym_keys.push(pseudonym_key.clone());
            let Some(seal) = &entry.seal else {
                continue;
            };
            let seal_key = UnboundKey::new(&AES_256_GCM_SIV, &from_base64(seal)?).ok()?;
            let secret = Secret {
                generation: Generation(position.try_into().ok()?),
                id: entry.id(),
                seal_key: LessSafeKey::new(seal_key),
                pseudonym_key,
            };
            if position == current_position {
                current = Some(secret);
            } else {
                others.push(secret);
            }
        }
        Some(Self {
            current: current?,
            others,
            pseudonym_keys,
            stored: stored.to_vec(),
        })
    }

    /// Every secret that opens. The current one is first, since it sealed most values.
    pub(super) fn opening(&self) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.current).chain(&self.others)
    }

    /// Returns `None` if the secret was dropped.
    pub(super) fn find(&self, generation: Generation) -> Option<&Secret> {
        self.opening()
            .find(|secret| secret.generation == generation)
    }

    /// Whether another secret than the current one should seal at `now`.
    pub(super) fn is_outdated(&self, now: Timestamp) -> bool {
        current_position(&self.stored, now) != self.current.generation.0.try_into().ok()
    }

    /// Whether `stored` has each of these secrets, in its place.
    pub(super) fn is_continued_by(&self, stored: &[StoredSecret]) -> bool {
        let mut pairs = self.stored.iter().zip(stored);
        stored.len() >= self.stored.len() && pairs.all(|(old, new)| old.pseudonym == new.pseudonym)
    }
}
