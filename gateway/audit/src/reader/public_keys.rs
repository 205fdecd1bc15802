//! The public keys that a verifier trusts. They come from the operator, and never from the trail.

use aws_lc_rs::signature::{ED25519, ED25519_PUBLIC_KEY_LEN, UnparsedPublicKey};
use mcp_pep_common::encoding::from_base64;

use super::TrailError;

/// The keys, oldest first. Each is known by its position.
pub(super) struct PublicKeys(Vec<Vec<u8>>);

impl PublicKeys {
    /// Parses keys in base64url, with white space between them.
    pub(super) fn parse(text: &str) -> Result<Self, TrailError> {
        let mut keys = Vec::new();
        for word in text.trim_start_matches('\u{feff}').split_whitespace() {
            let key = from_base64(word).filter(|key| key.len() == ED25519_PUBLIC_KEY_LEN);
            let key = key.ok_or(TrailError::PublicKey)?;
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if keys.is_empty() {
            return Err(TrailError::PublicKey);
        }
        Ok(Self(keys))
    }

    /// Returns the key that made `signature`. The `likely` one is tried first.
    pub(super) fn signer_of(&self, text: &str, signature: &str, likely: usize) -> Option<usize> {
        let signature = from_base64(signature)?;
        let has_signed = |position: &usize| {
            self.0.get(*position).is_some_and(|key| {
                let key = UnparsedPublicKey::new(&ED25519, key);
                key.verify(text.as_bytes(), &signature).is_ok()
            })
        };
        std::iter::once(likely)
            .chain(0..self.0.len())
            .find(has_signed)
    }

    pub(super) fn contains(&self, key: &str) -> bool {
        from_base64(key).is_some_and(|key| self.0.contains(&key))
    }

    pub(super) fn is_newest(&self, position: usize) -> bool {
        position + 1 == self.0.len()
    }
}
