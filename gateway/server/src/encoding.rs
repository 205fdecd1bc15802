//! Bytes as text, in the two forms that the gateway uses.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use compact_str::CompactString;

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn push_base64(out: &mut String, bytes: impl AsRef<[u8]>) {
    URL_SAFE_NO_PAD.encode_string(bytes, out);
}

pub(crate) fn from_base64(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

pub(crate) fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .copied()
        .flat_map(hex_digits)
        .map(char::from)
        .collect()
}

fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| nibble + if nibble < 10 { b'0' } else { b'a' - 10 })
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> aws_lc_rs::digest::Digest {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref())
}

/// A name that will not repeat. It is no secret.
pub(crate) fn unique_id() -> CompactString {
    thread_local! {
        static RANDOM: std::cell::RefCell<fastrand::Rng> = {
            use std::hash::BuildHasher;
            fastrand::Rng::with_seed(std::hash::RandomState::new().hash_one(std::process::id())).into()
        };
    }
    let mut bytes = [0; 12];
    RANDOM.with_borrow_mut(|random| random.fill(&mut bytes));
    CompactString::from_utf8(bytes.map(hex_digits).as_flattened()).unwrap_or_default()
}

/// An error with all of its causes, on one line.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
