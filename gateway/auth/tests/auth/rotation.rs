//! Rotating the keys that sign upstream tokens.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::keys::{Keys, KeysToDrop};
use serde_json::Value;

use crate::support::{KeysFixture, is_signed_by, jwt_part, now};

const HOUR: Duration = Duration::from_secs(3600);

fn published(keys: &Keys) -> Vec<Value> {
    let set: Value = serde_json::from_str(&keys.key_set()).unwrap();
    set["keys"].as_array().unwrap().clone()
}

fn published_ids(keys: &Keys) -> Vec<String> {
    published(keys)
        .iter()
        .map(|key| key["kid"].as_str().unwrap().into())
        .collect()
}

fn signing_id(keys: &Keys, at: Timestamp) -> String {
    let token = keys.sign("ES256", "{}", at).unwrap();
    jwt_part(&token, 0)["kid"].as_str().unwrap().into()
}

fn rotate(file: &KeysFixture, lead_time: Duration) -> String {
    Keys::rotate(&file.path, None, lead_time)
        .unwrap()
        .remove(0)
        .id
}

#[test]
fn a_new_key_is_published_at_once_and_signs_after_its_lead_time() {
    let file = KeysFixture::new();
    let keys = file.load();
    let old = signing_id(&keys, Timestamp::now());
    let new = Keys::rotate(&file.path, None, HOUR).unwrap().remove(0);
    keys.refresh();

    assert_eq!(published_ids(&keys), [old.clone(), new.id.clone()]);
    assert_eq!(
        signing_id(&keys, new.signs_from - Duration::from_secs(1)),
        old
    );
    assert_eq!(signing_id(&keys, new.signs_from), new.id);
    assert_eq!(signing_id(&keys, Timestamp::UNIX_EPOCH), old);
}

#[test]
fn rotation_changes_no_other_key() {
    let file = KeysFixture::new();
    let before = file.json();
    rotate(&file, HOUR);
    assert_eq!(file.json()["secret"], before["secret"]);
    assert_eq!(file.json()["audit"], before["audit"]);
}

#[test]
fn an_old_key_retires_ten_minutes_after_its_successor_starts() {
    let file = KeysFixture::new();
    let second = rotate(&file, Duration::ZERO);
    file.edit(|json| json["signing"][1]["signs_from"] = (now() - 300).into());
    assert_eq!(published_ids(&file.load()).len(), 2);

    file.edit(|json| json["signing"][1]["signs_from"] = (now() - 601).into());
    assert_eq!(published_ids(&file.load()), [second.as_str()]);

    let third = rotate(&file, HOUR);
    assert_eq!(published_ids(&file.load()), [second, third]);
    assert_eq!(file.json()["signing"].as_array().unwrap().len(), 2);
}

#[test]
fn an_urgent_rotation_drops_a_key_that_was_still_waiting() {
    let file = KeysFixture::new();
    let waiting = rotate(&file, HOUR);
    let urgent = rotate(&file, Duration::ZERO);
    let keys = file.load();
    assert!(!published_ids(&keys).contains(&waiting));
    assert_eq!(signing_id(&keys, Timestamp::now() + HOUR * 2), urgent);
}

#[test]
fn the_first_key_of_an_algorithm_needs_no_lead_time() {
    let file = KeysFixture::new();
    let added = Keys::rotate(&file.path, Some("EdDSA"), HOUR).unwrap();
    assert_eq!(added.len(), 1);
    assert!(added[0].signs_from <= Timestamp::now());

    let added = Keys::rotate(&file.path, None, HOUR).unwrap();
    let algorithms: Vec<_> = added.iter().map(|key| key.algorithm.as_str()).collect();
    assert_eq!(algorithms, ["ES256", "EdDSA"]);
}

#[test]
fn replicas_that_need_a_new_algorithm_share_one_key() {
    let file = KeysFixture::new();
    let first = file.load();
    let second = file.load();
    assert_eq!(first.sign("EdDSA", "{}", Timestamp::now()), None);
    first.ensure_signing_key("EdDSA").unwrap();
    second.ensure_signing_key("EdDSA").unwrap();

    let token = first.sign("EdDSA", "{}", Timestamp::now()).unwrap();
    assert_eq!(published(&second).len(), 2);
    assert!(is_signed_by(&token, &published(&second)[1]));
}

#[test]
fn the_last_good_keys_outlive_a_damaged_file() {
    let file = KeysFixture::new();
    let keys = file.load();
    let before = keys.key_set();
    file.edit(|json| json["signing"] = Value::Array(Vec::new()));
    keys.refresh();
    assert_eq!(keys.key_set(), before);
    fs::remove_file(&file.path).unwrap();
    keys.refresh();
    assert_eq!(keys.key_set(), before);
}

#[test]
fn dropping_a_key_does_not_bring_back_the_one_that_it_retired() {
    let file = KeysFixture::new();
    let second = rotate(&file, Duration::ZERO);
    let third = rotate(&file, Duration::ZERO);
    file.edit(|json| json["signing"][1]["signs_from"] = (now() - 601).into());
    assert_eq!(published_ids(&file.load()), [second.as_str(), &third]);

    Keys::drop_keys(&file.path, KeysToDrop::Ids(&[second])).unwrap();
    assert_eq!(published_ids(&file.load()), [third]);
}
