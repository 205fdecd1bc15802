//! `is_public` is a pure function, and no test here makes a connection.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use mcp_pep_auth::oauth::is_public;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::seeded;

/// The IPv4 ranges that are not on the public internet, each with the length of its prefix.
const SPECIAL_V4: &[(&str, u32)] = &[
    ("0.0.0.0", 8),
    ("10.0.0.0", 8),
    ("100.64.0.0", 10),
    ("127.0.0.0", 8),
    ("169.254.0.0", 16),
    ("172.16.0.0", 12),
    ("192.0.0.0", 24),
    ("192.0.2.0", 24),
    ("192.168.0.0", 16),
    ("198.18.0.0", 15),
    ("198.51.100.0", 24),
    ("203.0.113.0", 24),
    ("224.0.0.0", 3),
];
const SPECIAL_V6: &[(&str, u32)] = &[
    ("::", 96),
    ("64:ff9b:1::", 48),
    ("100::", 64),
    ("2001::", 23),
    ("2001:db8::", 32),
    ("2002::", 16),
    ("3fff::", 20),
    ("fc00::", 7),
    ("fe80::", 10),
    ("fec0::", 10),
    ("ff00::", 8),
];

/// The first and the last address of a range.
fn bounds((network, length): (&str, u32)) -> (u32, u32) {
    let first = network.parse::<Ipv4Addr>().unwrap().to_bits();
    (first, first | (u32::MAX >> length))
}

/// Checks the address itself, and its mapped and NAT64 forms in IPv6.
fn assert_judged_by_the_table(bits: u32) {
    let mut ranges = SPECIAL_V4.iter().copied().map(bounds);
    let is_special = ranges.any(|(first, last)| (first..=last).contains(&bits));
    let address = Ipv4Addr::from(bits);
    let nat64: Ipv6Addr = format!("64:ff9b::{address}").parse().unwrap();
    for form in [
        IpAddr::from(address),
        address.to_ipv6_mapped().into(),
        nat64.into(),
    ] {
        assert_eq!(is_public(form), !is_special, "{form}");
    }
}

#[test]
fn each_special_range_begins_and_ends_where_it_should() {
    for (first, last) in SPECIAL_V4.iter().copied().map(bounds) {
        for bits in [first.wrapping_sub(1), first, last, last.wrapping_add(1)] {
            assert_judged_by_the_table(bits);
        }
    }
    for address in ["2001:200::", "2001:db9::", "2003::", "2a00::1"] {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn an_ipv4_address_is_public_just_outside_the_special_ranges(bits: u32, range in select(SPECIAL_V4)) {
        assert_judged_by_the_table(bits);
        assert_judged_by_the_table(bounds(range).0 | (bits >> range.1));
    }

    #[test]
    fn no_special_ipv6_address_is_public(bits: u128, (network, length) in select(SPECIAL_V6)) {
        let network = network.parse::<Ipv6Addr>().unwrap().to_bits();
        let address = Ipv6Addr::from(network | (bits >> length));
        prop_assert!(!is_public(address.into()), "{address}");
    }
}
