//! Sealed values, fingerprints and pseudonyms.

use std::sync::LazyLock;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind, Sealer};
use proptest::prelude::*;

use crate::support::{KeysFixture, fixed_keys, seeded};

const ALICE: Owner = Owner([1; 32]);
const BOB: Owner = Owner([2; 32]);
static KEYS: LazyLock<Keys> = LazyLock::new(fixed_keys);

/// Clients, the store and the audit trail hold these values across upgrades.
#[test]
fn derived_values_never_change() {
    let sealed = KEYS
        .sealer
        .seal(SealKind::Session, &ALICE, b"session-1")
        .unwrap();
    assert_eq!(sealed, "s1.Ao9vJdWoFNlS7aD_ZKerMgrTQ3FGwKHuhw");
    assert_eq!(
        KEYS.fingerprint(&ALICE, &["ab", "c"]),
        "e2e4723cbeceb87ac7606e09a51505dc"
    );
    assert_eq!(KEYS.pseudonym("alice"), "qdeJsHqgWq3n12XLwhKM");
}

#[test]
fn a_sealed_value_opens_only_for_its_owner_kind_and_keys() {
    let text = KEYS.sealer.seal(SealKind::Task, &ALICE, b"id").unwrap();
    let sealed = text.as_bytes();
    assert_eq!(
        KEYS.sealer.open(SealKind::Task, &ALICE, sealed).unwrap(),
        b"id"
    );
    assert_eq!(KEYS.sealer.open(SealKind::Task, &BOB, sealed), None);
    assert_eq!(KEYS.sealer.open(SealKind::Session, &ALICE, sealed), None);
    let other_keys = KeysFixture::new().load();
    assert_eq!(other_keys.sealer.open(SealKind::Task, &ALICE, sealed), None);
}

#[test]
fn a_fingerprint_depends_on_its_owner_and_on_where_parts_divide() {
    let fingerprint = KEYS.fingerprint(&ALICE, &["ab", "c"]);
    assert_ne!(fingerprint, KEYS.fingerprint(&BOB, &["ab", "c"]));
    assert_ne!(fingerprint, KEYS.fingerprint(&ALICE, &["a", "bc"]));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn sealing_round_trips(plain in any::<Vec<u8>>(), owner in any::<[u8; 32]>()) {
        let sealed = KEYS.sealer.seal(SealKind::Event, &Owner(owner), &plain).unwrap();
        prop_assert!(Sealer::might_be_sealed(sealed.as_bytes()));
        let opened = KEYS.sealer.open(SealKind::Event, &Owner(owner), sealed.as_bytes());
        prop_assert_eq!(opened, Some(plain));
    }

    #[test]
    fn a_changed_or_shortened_value_does_not_open(
        plain in any::<Vec<u8>>(),
        position in any::<prop::sample::Index>(),
        flipped_bits in 1..=255_u8,
    ) {
        let mut sealed = KEYS.sealer.seal(SealKind::Task, &ALICE, &plain).unwrap().into_bytes();
        let position = position.index(sealed.len());
        prop_assert_eq!(KEYS.sealer.open(SealKind::Task, &ALICE, &sealed[..position]), None);
        sealed[position] ^= flipped_bits;
        prop_assert_eq!(KEYS.sealer.open(SealKind::Task, &ALICE, &sealed), None);
    }
}
