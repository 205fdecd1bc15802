//! Exact decimal numbers.

use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::write_canonical;
use proptest::prelude::*;

use crate::generate::seeded;
use crate::parse;

#[test]
fn reads_only_json_numbers_that_a_double_can_hold() {
    for text in [
        "", "-", "+1", "01", "1.", ".5", "1e", "1e1.5", "1e--1", " 1", "1_0", "0x1", "NaN", "١",
    ] {
        assert_eq!(Decimal::parse(text), None, "{text}");
    }
    for text in [
        "1e400",
        "-1e400",
        "1e-400",
        "1e308",
        "9e-308",
        "1e99999999999999999999",
    ] {
        assert_eq!(Decimal::parse(text), None, "{text}");
    }
    for text in ["9.9e307", "1e-307", "0e400"] {
        assert!(Decimal::parse(text).is_some(), "{text}");
    }
}

#[test]
fn compares_beyond_a_doubles_precision() {
    let ascending = [
        "-1e30",
        "-0.1",
        "-0",
        "1e-30",
        "100",
        "100.00000000000000000001",
        "9007199254740992",
        "9007199254740993",
    ];
    assert!(
        ascending
            .map(|text| Decimal::parse(text).unwrap())
            .is_sorted_by(|left, right| left < right)
    );
}

#[test]
fn an_integer_that_its_spelling_rounds_has_another_canonical_form() {
    let canonical = |text| {
        let mut out = String::new();
        write_canonical(&mut out, parse(text).root());
        out
    };
    assert_eq!(
        canonical("9007199254740992.0"),
        canonical("9007199254740992")
    );
    assert_ne!(
        canonical("9007199254740993.0"),
        canonical("9007199254740993")
    );
}

/// A spelling of a number, and its value in units of 10^-12.
fn number() -> impl Strategy<Value = (String, i128)> {
    let digits = prop_oneof![
        -12..=12_i128,
        (-12..=12_i128).prop_map(|n| n * 100),
        any::<i64>().prop_map(i128::from)
    ];
    (digits, 0..5_usize, -4..=4_i32).prop_map(|(digits, places, power)| {
        let mut text = format!("{:0width$}", digits.abs(), width = places + 1);
        if places > 0 {
            text.insert(text.len() - places, '.');
        }
        let sign = if digits < 0 { "-" } else { "" };
        let exponent = if power == 0 {
            String::new()
        } else {
            format!("E{power:+}")
        };
        (
            format!("{sign}{text}{exponent}"),
            digits * 10_i128.pow((12 + power) as u32 - places as u32),
        )
    })
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn order_is_that_of_integers((left, left_units) in number(), (right, right_units) in number()) {
        let left = Decimal::parse(&left).unwrap();
        let right = Decimal::parse(&right).unwrap();
        prop_assert_eq!(left.cmp(&right), left_units.cmp(&right_units));
        prop_assert_eq!(left == right, left_units == right_units);
    }

    #[test]
    fn display_is_the_plain_digits((text, units) in number()) {
        let one = 10_i128.pow(12);
        let sign = if units < 0 { "-" } else { "" };
        let plain = format!("{sign}{}.{:012}", units.abs() / one, units.abs() % one);
        let shown = Decimal::parse(&text).unwrap().to_string();
        prop_assert_eq!(&Decimal::parse(&text).unwrap().spelled(), &shown);
        prop_assert_eq!(shown, plain.trim_end_matches('0').trim_end_matches('.'));
    }
}
