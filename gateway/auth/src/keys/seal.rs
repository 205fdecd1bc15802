//! Sealing: encrypting a value, such as an upstream's id, so that only its owner can use it. The
//! gateway then needs no table of who owns what.

use arc_swap::ArcSwap;
use aws_lc_rs::aead::{Aad, NONCE_LEN, Nonce};
use mcp_pep_common::encoding::{from_base64, push_base64};

use super::secret_ring::{Generation, SecretRing};
use crate::caller::Owner;

/// The prefix of every sealed value, which names the format.
const FORMAT: &str = "s1.";
/// The prefix of a value that was encrypted with a nonce of its own.
const FRESH_NONCE_FORMAT: &str = "e1.";

/// The kind of a sealed value, so that one kind cannot stand in for another. The numbers are part
/// of the format.
#[derive(Clone, Copy, Debug)]
pub enum SealKind {
    Session = 1,
    Task = 2,
    Arguments = 3,
    Round = 4,
    Browser = 5,
    SignIn = 6,
    Event = 7,
    CallSummary = 8,
    Elicitation = 9,
    EndpointSession = 10,
    ServerRequest = 11,
    SessionState = 12,
    Mail = 13,
    RegisteredClient = 14,
    CodeDelivery = 15,
    AuthorizationCode = 16,
    AccessToken = 17,
    RefreshToken = 18,
    Grant = 19,
    Connection = 20,
    Connecting = 21,
    Draft = 22,
}

/// Seals and opens values with AES-256-GCM-SIV. The owner is the associated data.
///
/// A value does not name its secret, so each secret that has not been dropped is tried in turn.
pub struct Sealer {
    pub(super) secrets: ArcSwap<SecretRing>,
}

impl Sealer {
    pub(super) fn new(secrets: SecretRing) -> Self {
        Self {
            secrets: ArcSwap::from_pointee(secrets),
        }
    }

    /// The fixed nonce of one kind. The same id must always seal to the same text, and GCM-SIV is
    /// designed to tolerate a repeated nonce.
    fn nonce(kind: SealKind) -> Nonce {
        Nonce::assume_unique_for_key([kind as u8; 12])
    }

    /// Encrypts `plain` for `owner`. The text is the same each time, until the secret is rotated.
    pub fn seal(&self, kind: SealKind, owner: &Owner, plain: &[u8]) -> Option<String> {
        self.seal_under(None, kind, owner, plain)
    }

    /// Seals under the secret of `generation`, so that an id which a client already has keeps its
    /// text across a rotation. With no generation, or a dropped one, the current secret seals.
    pub fn seal_under(
        &self,
        generation: Option<Generation>,
        kind: SealKind,
        owner: &Owner,
        plain: &[u8],
    ) -> Option<String> {
        let secrets = self.secrets.load();
        let chosen = generation.and_then(|generation| secrets.find(generation));
        let key = &chosen.unwrap_or(&secrets.current).seal_key;
        let mut bytes = plain.to_vec();
        key.seal_in_place_append_tag(Self::nonce(kind), Aad::from(owner.0), &mut bytes)
            .ok()?;
        let mut sealed = FORMAT.to_owned();
        push_base64(&mut sealed, bytes);
        Some(sealed)
    }

    /// Whether a text is spelled like a sealed value, whoever it belongs to.
    pub fn might_be_sealed(text: &[u8]) -> bool {
        text.starts_with(FORMAT.as_bytes())
    }

    /// Decrypts a value. Returns `None` unless it was sealed as this kind for this owner.
    pub fn open(&self, kind: SealKind, owner: &Owner, sealed: &[u8]) -> Option<Vec<u8>> {
        let (plain, _) = self.open_with_generation(kind, owner, sealed)?;
        Some(plain)
    }

    /// As [`Self::open`], and also says which secret sealed the value.
    pub fn open_with_generation(
        &self,
        kind: SealKind,
        owner: &Owner,
        sealed: &[u8],
    ) -> Option<(Vec<u8>, Generation)> {
        let encoded = sealed.strip_prefix(FORMAT.as_bytes())?;
        for secret in self.secrets.load().opening() {
            // An attempt that fails overwrites the bytes, so each one decodes them again.
            let mut bytes = from_base64(encoded)?;
            let key = &secret.seal_key;
            if let Ok(plain) = key.open_in_place(Self::nonce(kind), Aad::from(owner.0), &mut bytes)
            {
                let length = plain.len();
                bytes.truncate(length);
                return Some((bytes, secret.generation));
            }
        }
        None
    }

    /// Encrypts `plain` for `owner` with a random nonce, so that equal values do not look alike.
    pub fn encrypt(&self, kind: SealKind, owner: &Owner, plain: &[u8]) -> Option<String> {
        let mut nonce = [0; NONCE_LEN];
        aws_lc_rs::rand::fill(&mut nonce).ok()?;
        let mut bytes = plain.to_vec();
        let secrets = self.secrets.load();
        let key = &secrets.current.seal_key;
        key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            kind_and_owner(kind, owner),
            &mut bytes,
        )
        .ok()?;
        let mut encrypted = FRESH_NONCE_FORMAT.to_owned();
        push_base64(&mut encrypted, [nonce.as_slice(), &bytes].concat());
        Some(encrypted)
    }

    /// Returns `None` unless [`Self::encrypt`] made the value, as this kind for this owner.
    pub fn decrypt(&self, kind: SealKind, owner: &Owner, encrypted: &[u8]) -> Option<Vec<u8>> {
        let (plain, _) = self.decrypt_with_generation(kind, owner, encrypted)?;
        Some(plain)
    }

    /// As [`Self::decrypt`], and also says which secret encrypted the value.
    pub fn decrypt_with_generation(
        &self,
        kind: SealKind,
        owner: &Owner,
        encrypted: &[u8],
    ) -> Option<(Vec<u8>, Generation)> {
        let encoded = encrypted.strip_prefix(FRESH_NONCE_FORMAT.as_bytes())?;
        for secret in self.secrets.load().opening() {
            let mut bytes = from_base64(encoded)?;
            let (nonce, ciphertext) = bytes.split_first_chunk_mut()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let key = &secret.seal_key;
            if let Ok(plain) = key.open_in_place(nonce, kind_and_owner(kind, owner), ciphertext) {
                return Some((plain.to_vec(), secret.generation));
            }
        }
        None
    }

    /// Whether a later secret now seals, so that a stored value should be encrypted again. A secret
    /// that is still waiting here is not replaced, or two replicas would undo each other's writes.
    pub fn is_replaced(&self, generation: Generation) -> bool {
        generation < self.secrets.load().current.generation
    }

    /// Whether the secret has been dropped. Whoever keeps an opened value must then forget it.
    pub fn is_dropped(&self, generation: Generation) -> bool {
        self.secrets.load().find(generation).is_none()
    }
}

/// The associated data of a value whose nonce is random, and so cannot name its kind.
fn kind_and_owner(kind: SealKind, owner: &Owner) -> Aad<Vec<u8>> {
    Aad::from([[kind as u8].as_slice(), &owner.0].concat())
}
