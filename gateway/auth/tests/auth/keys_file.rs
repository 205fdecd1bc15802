//! Creating and loading `keys.json`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use mcp_pep_auth::keys::{Keys, KeysError};
use mcp_pep_common::encoding::base64;
use serde_json::json;

use crate::support::KeysFixture;

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_new_file_is_private_and_has_one_es256_key() {
    let file = KeysFixture::new();
    assert_eq!(mode(&file.path), 0o600);
    assert_eq!(mode(file.path.parent().unwrap()), 0o700);
    let json = file.json();
    assert_eq!(json["version"], 1);
    assert_eq!(json["signing"].as_array().unwrap().len(), 1);
    assert_eq!(json["signing"][0]["alg"], "ES256");
}

#[test]
fn an_existing_file_is_never_replaced() {
    let file = KeysFixture::new();
    let before = file.json();
    assert!(matches!(
        Keys::create(&file.path),
        Err(KeysError::Exists(_))
    ));
    Keys::load_or_create(&file.path).unwrap();
    assert_eq!(file.json(), before);
}

#[test]
fn only_load_or_create_makes_a_missing_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("keys.json");
    assert!(matches!(Keys::load(&path), Err(KeysError::Read(..))));
    let created = Keys::load_or_create(&path).unwrap();
    assert_eq!(
        Keys::load(&path).unwrap().audit_public_keys(),
        created.audit_public_keys()
    );
}

#[test]
fn damage_is_reported_without_quoting_the_file() {
    for (member, value, expected) in [
        ("/version", json!(3), "it has format 3"),
        ("/version", json!(2), "a key is not valid"),
        ("/version", json!("a secret"), "unexpected JSON on line 1"),
        ("/secret", json!(base64([7; 31])), "a key is not valid"),
        ("/audit", json!("AAAA"), "a key is not valid"),
        ("/signing/0/alg", json!("RS256"), "a key is not valid"),
    ] {
        let file = KeysFixture::new();
        file.edit(|json| *json.pointer_mut(member).unwrap() = value);
        let Err(KeysError::Damaged(_, reason)) = Keys::load(&file.path) else {
            panic!("the change to {member} was not noticed");
        };
        assert_eq!(reason, expected);
    }
}

#[test]
fn an_update_follows_a_symlink_and_preserves_permissions() {
    let file = KeysFixture::new();
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o640)).unwrap();
    let link = file.path.with_file_name("link.json");
    std::os::unix::fs::symlink(&file.path, &link).unwrap();

    Keys::rotate(&link, None, Duration::ZERO).unwrap();
    assert!(link.is_symlink());
    assert_eq!(mode(&file.path), 0o640);
    assert_eq!(file.json()["signing"].as_array().unwrap().len(), 2);
}
