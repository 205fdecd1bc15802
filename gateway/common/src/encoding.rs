//! Bytes as text, in the two forms that the gateway uses.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn push_base64(out: &mut String, bytes: impl AsRef<[u8]>) {
    URL_SAFE_NO_PAD.encode_string(bytes, out);
}

pub fn from_base64(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .copied()
        .flat_map(hex_digits)
        .map(char::from)
        .collect()
}

pub fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| nibble + if nibble < 10 { b'0' } else { b'a' - 10 })
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> aws_lc_rs::digest::Digest {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref())
}

/// The SHA-256 digest as an array, for use as a key.
pub fn sha256_array(bytes: impl AsRef<[u8]>) -> [u8; 32] {
    sha256(bytes).as_ref().try_into().unwrap_or_default()
}
