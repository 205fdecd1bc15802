//! Rotating and dropping secrets, and rotating the audit key.

use std::fs;
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{KeyState, Keys, KeysError, KeysToDrop, SealKind};
use proptest::prelude::*;

use crate::support::{KeysFixture, seeded};

const ALICE: Owner = Owner([1; 32]);
const HOUR: Duration = Duration::from_secs(3600);
const NOW: Duration = Duration::ZERO;

fn seal(keys: &Keys) -> String {
    keys.sealer.seal(SealKind::Task, &ALICE, b"id").unwrap()
}

fn opens(keys: &Keys, sealed: &str) -> bool {
    let plain = keys.sealer.open(SealKind::Task, &ALICE, sealed.as_bytes());
    plain.is_some_and(|plain| plain == b"id")
}

fn rotate(file: &KeysFixture, lead_time: Duration) -> String {
    Keys::rotate_secret(&file.path, lead_time).unwrap().id
}

fn drop_secret(file: &KeysFixture, id: &str) -> Result<(), KeysError> {
    Keys::drop_keys(&file.path, KeysToDrop::Ids(&[id.to_owned()])).map(drop)
}

fn states(file: &KeysFixture, kind: &str) -> Vec<KeyState> {
    let mut listed = Keys::list(&file.path).unwrap();
    listed.retain(|key| key.kind.name() == kind);
    listed.iter().map(|key| key.state).collect()
}

fn store_names(keys: &Keys) -> [String; 2] {
    [keys.fingerprint(&ALICE, &["a"]), keys.store_pseudonym("a")]
}

#[test]
fn only_a_rotation_that_needs_it_rewrites_format_1() {
    let file = KeysFixture::new();
    let before = fs::read(&file.path).unwrap();
    let keys = file.load();
    assert_eq!(states(&file, "secret"), [KeyState::Current]);
    assert!(matches!(
        drop_secret(&file, &keys.secret_id()),
        Err(KeysError::SecretInUse(_))
    ));
    assert!(matches!(
        drop_secret(&file, "other"),
        Err(KeysError::UnknownKey(_))
    ));
    assert_eq!(fs::read(&file.path).unwrap(), before);

    Keys::rotate(&file.path, None, HOUR).unwrap();
    let json = file.json();
    let mut members: Vec<_> = json.as_object().unwrap().keys().collect();
    members.sort();
    assert_eq!(members, ["audit", "secret", "signing", "version"]);
    assert_eq!(json["version"], 1);
    assert_eq!(keys.store_pseudonym("a"), keys.pseudonym("a"));

    rotate(&file, HOUR);
    assert_eq!(file.json()["version"], 2);
    assert!(
        !file
            .json()
            .to_string()
            .contains(json["secret"].as_str().unwrap())
    );
    let upgraded = file.load();
    assert_eq!(seal(&upgraded), seal(&keys));
    assert_eq!(upgraded.pseudonym("a"), keys.pseudonym("a"));
    assert_eq!(store_names(&upgraded), store_names(&keys));
    assert_eq!(upgraded.audit_public_keys(), keys.audit_public_keys());
}

#[test]
fn a_waiting_secret_opens_what_a_replica_ahead_has_sealed() {
    let file = KeysFixture::new();
    let behind = file.load();
    let old = seal(&behind);
    rotate(&file, HOUR);
    behind.refresh();
    assert_eq!(
        states(&file, "secret"),
        [KeyState::Current, KeyState::Waiting]
    );

    file.edit(|json| json["secrets"][1]["seals_from"] = 0.into());
    let ahead = file.load();
    let new = seal(&ahead);
    assert_ne!(new, old);
    assert_eq!(seal(&behind), old);
    assert!(opens(&behind, &new) && opens(&ahead, &old));

    let generation_of = |sealed: &str| {
        let opened = ahead
            .sealer
            .open_with_generation(SealKind::Task, &ALICE, sealed.as_bytes());
        opened.unwrap().1
    };
    assert!(ahead.sealer.is_replaced(generation_of(&old)));
    assert!(!behind.sealer.is_replaced(generation_of(&new)));
    let again = ahead
        .sealer
        .seal_under(Some(generation_of(&old)), SealKind::Task, &ALICE, b"id");
    assert_eq!(again.unwrap(), old);
}

#[test]
fn a_waiting_secret_takes_over_with_no_change_to_the_file() {
    let file = KeysFixture::new();
    let id = rotate(&file, Duration::from_secs(2));
    let keys = file.load();
    for _ in 0..3000 {
        keys.refresh();
        if keys.secret_id() == id {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("the secret never started to seal");
}

#[test]
fn a_waiting_secret_never_takes_over_from_an_urgent_one() {
    let file = KeysFixture::new();
    rotate(&file, HOUR);
    let urgent = rotate(&file, NOW);
    file.edit(|json| json["secrets"][1]["seals_from"] = json["secrets"][2]["seals_from"].clone());
    assert_eq!(file.load().secret_id(), urgent);
}

#[test]
fn a_drop_removes_the_sealing_key_and_is_all_or_nothing() {
    let file = KeysFixture::new();
    let old = file.load().secret_id();
    let new = rotate(&file, NOW);
    let before = file.json();
    assert!(Keys::drop_keys(&file.path, KeysToDrop::Ids(&[old.clone(), new])).is_err());
    assert_eq!(file.json(), before);

    drop_secret(&file, &old).unwrap();
    assert_eq!(
        states(&file, "secret"),
        [KeyState::Dropped, KeyState::Current]
    );
    let seal_key = before["secrets"][0]["seal"].as_str().unwrap();
    assert!(!file.json().to_string().contains(seal_key));
}

#[test]
fn the_secrets_that_open_are_bounded() {
    let file = KeysFixture::new();
    let ids: Vec<_> = (0..7).map(|_| rotate(&file, NOW)).collect();
    let refused = Keys::rotate_secret(&file.path, NOW);
    assert!(matches!(refused, Err(KeysError::TooManySecrets(8))));
    drop_secret(&file, &ids[0]).unwrap();
    rotate(&file, NOW);
}

#[test]
fn an_older_or_another_file_does_not_replace_the_secrets_in_use() {
    let file = KeysFixture::new();
    let older = fs::read(&file.path).unwrap();
    rotate(&file, NOW);
    Keys::rotate_audit_key(&file.path).unwrap();
    let keys = file.load();
    let before = (seal(&keys), keys.audit_public_keys());
    for text in [
        older,
        fs::read(&KeysFixture::new().path).unwrap(),
        b"{".to_vec(),
    ] {
        fs::write(&file.path, text).unwrap();
        keys.refresh();
        assert_eq!((seal(&keys), keys.audit_public_keys()), before);
    }
}

#[test]
fn only_the_public_half_of_an_old_audit_key_stays() {
    let file = KeysFixture::new();
    let keys = file.load();
    let old_public = keys.audit_public_keys();
    let old_private = file.json()["audit"].to_string();
    let new_public = Keys::rotate_audit_key(&file.path).unwrap();
    keys.refresh();
    assert_eq!(
        keys.audit_public_keys(),
        format!("{old_public}\n{new_public}")
    );
    assert!(!file.json().to_string().contains(&old_private));
    assert_eq!(states(&file, "audit"), [KeyState::Old, KeyState::Current]);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_value_opens_until_its_secret_is_dropped(drops in prop::collection::vec(any::<bool>(), 1..5)) {
        let file = KeysFixture::new();
        let keys = file.load();
        let names = store_names(&keys);
        let mut made = Vec::new();
        for is_dropped in drops {
            let id = keys.secret_id();
            let encrypted = keys.sealer.encrypt(SealKind::Connection, &ALICE, b"token").unwrap();
            made.push((seal(&keys), encrypted, keys.pseudonym("a"), is_dropped));
            rotate(&file, NOW);
            if is_dropped {
                drop_secret(&file, &id).unwrap();
            }
            keys.refresh();
        }
        for keys in [keys, file.load()] {
            prop_assert_eq!(&store_names(&keys), &names);
            for (sealed, encrypted, pseudonym, is_dropped) in &made {
                prop_assert_eq!(opens(&keys, sealed), !is_dropped);
                let plain = keys.sealer.decrypt(SealKind::Connection, &ALICE, encrypted.as_bytes());
                prop_assert_eq!(plain, (!is_dropped).then(|| b"token".to_vec()));
                prop_assert_ne!(&keys.pseudonym("a"), pseudonym);
                prop_assert!(keys.all_pseudonyms("a").contains(pseudonym));
            }
        }
    }
}
