//! Ids that only their owner can use, with no table to keep: the upstream's id, encrypted under the
//! owner's name.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use mcp_pep_common::encoding::{from_base64, push_base64};

use crate::caller::Owner;

const FORMAT: &str = "s1.";

/// What a sealed value is, so that one kind cannot stand in for another.
#[derive(Clone, Copy, Debug)]
pub enum Sealed {
    Session = 1,
    Task = 2,
    Arguments = 3,
    Round = 4,
    Browser = 5,
    SignIn = 6,
    Event = 7,
}

pub struct Sealer(LessSafeKey);

impl Sealer {
    pub(super) fn new(key: &[u8]) -> Option<Self> {
        UnboundKey::new(&AES_256_GCM_SIV, key)
            .ok()
            .map(LessSafeKey::new)
            .map(Self)
    }

    /// The same id must always seal to the same text. GCM-SIV is made to bear a repeated nonce.
    fn nonce(kind: Sealed) -> Nonce {
        Nonce::assume_unique_for_key([kind as u8; 12])
    }

    pub fn seal(&self, kind: Sealed, owner: &Owner, plain: &[u8]) -> Option<String> {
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

    pub fn open(&self, kind: Sealed, owner: &Owner, sealed: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = from_base64(sealed.strip_prefix(FORMAT.as_bytes())?)?;
        let length = self
            .0
            .open_in_place(Self::nonce(kind), Aad::from(owner.0), &mut bytes)
            .ok()?
            .len();
        bytes.truncate(length);
        Some(bytes)
    }
}
