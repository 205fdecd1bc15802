//! Sealing: encrypting a value, such as an upstream's id, so that only its owner can use it. The
//! gateway then needs no table of who owns what.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use mcp_pep_common::encoding::{from_base64, push_base64};

use crate::caller::Owner;

/// The prefix of every sealed value, which names the format.
const FORMAT: &str = "s1.";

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
}

/// Seals and opens values with AES-256-GCM-SIV. The owner is the associated data.
pub struct Sealer(LessSafeKey);

impl Sealer {
    pub(super) fn new(key: &[u8]) -> Option<Self> {
        let key = UnboundKey::new(&AES_256_GCM_SIV, key).ok()?;
        Some(Self(LessSafeKey::new(key)))
    }

    /// The fixed nonce of one kind. The same id must always seal to the same text, and GCM-SIV is
    /// designed to tolerate a repeated nonce.
    fn nonce(kind: SealKind) -> Nonce {
        Nonce::assume_unique_for_key([kind as u8; 12])
    }

    /// Encrypts `plain` for `owner`.
    pub fn seal(&self, kind: SealKind, owner: &Owner, plain: &[u8]) -> Option<String> {
        let mut bytes = plain.to_vec();
        self.0
            .seal_in_place_append_tag(Self::nonce(kind), Aad::from(owner.0), &mut bytes)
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
        let encoded = sealed.strip_prefix(FORMAT.as_bytes())?;
        let mut bytes = from_base64(encoded)?;
        let plain = self
            .0
            .open_in_place(Self::nonce(kind), Aad::from(owner.0), &mut bytes)
            .ok()?;
        let length = plain.len();
        bytes.truncate(length);
        Some(bytes)
    }
}
