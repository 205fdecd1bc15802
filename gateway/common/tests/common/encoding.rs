//! Base64url, hex and SHA-256.

use mcp_pep_common::encoding::{base64, from_base64, hex, push_base64, sha256, sha256_array};
use proptest::prelude::*;

use crate::support::seeded;

#[test]
fn base64_is_url_safe_and_unpadded() {
    assert_eq!(base64([0xfb, 0xff]), "-_8");
    assert_eq!(base64("f"), "Zg");
}

#[test]
fn base64_has_one_spelling_for_each_value() {
    for text in ["Zg==", "+/8", "Zh", "Z", "Zg\n"] {
        assert_eq!(from_base64(text), None, "{text:?}");
    }
}

#[test]
fn sha256_matches_the_fips_180_example() {
    let expected = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(hex(sha256("abc")), expected);
    assert_eq!(hex(sha256_array("abc")), expected);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn base64_round_trips(bytes in any::<Vec<u8>>()) {
        prop_assert_eq!(from_base64(base64(&bytes)), Some(bytes));
    }

    #[test]
    fn push_base64_appends(prefix in ".{0,8}", bytes in any::<Vec<u8>>()) {
        let mut text = prefix.clone();
        push_base64(&mut text, &bytes);
        prop_assert_eq!(text, prefix + &base64(&bytes));
    }

    #[test]
    fn hex_agrees_with_the_standard_formatter(bytes in any::<Vec<u8>>()) {
        let expected: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        prop_assert_eq!(hex(&bytes), expected);
    }
}
