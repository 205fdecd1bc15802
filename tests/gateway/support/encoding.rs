//! Digests, encodings and JSON values.

use aws_lc_rs::digest::{Digest, SHA256, digest};
use base64::Engine;
use serde_json::Value;

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> Digest {
    digest(&SHA256, bytes.as_ref())
}

pub fn sha256_base64url(bytes: impl AsRef<[u8]>) -> String {
    base64url(sha256(bytes))
}

/// Returns `base` with the members of `changes` set. A null in `changes` removes the member.
pub fn merged(mut base: Value, changes: &Value) -> Value {
    let members = base.as_object_mut().unwrap();
    for (key, value) in changes.as_object().unwrap() {
        match value {
            Value::Null => members.remove(key),
            _ => members.insert(key.clone(), value.clone()),
        };
    }
    base
}

pub fn string_of(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
        .to_owned()
}

/// Returns the string at `key` in each element of a JSON array.
pub fn strings_at<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    let rows = rows
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {rows}"));
    rows.iter().map(|row| row[key].as_str().unwrap()).collect()
}
