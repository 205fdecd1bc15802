//! What holds of any text.

use std::net::{Ipv4Addr, Ipv6Addr};

use mcp_pep_policy::detect::Detector;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::generate::{self, matching};
use crate::support::seeded;

/// Pieces that start or end some detector's reading.
const FRAGMENTS: &[&str] = &[
    "password",
    "api_key",
    "token",
    "Authorization",
    "Cookie",
    "Bearer ",
    "Basic ",
    "curl -u ",
    "sig=",
    "value",
    "ssn",
    "phone",
    "card",
    "-----BEGIN ",
    "-----END ",
    "PRIVATE KEY",
    "-----",
    "Private-Lines:",
    "MII",
    "eyJ",
    "sk-",
    "AKIA",
    "http",
    "://",
    "www.",
    ".com",
    "example",
    "DE89",
    "4111",
    "078",
    "05",
    "1",
    "0",
    "2001:",
    "::",
    "=",
    " = ",
    ": ",
    ":",
    ",",
    ";",
    "|",
    "\t",
    "\"",
    "'",
    "`",
    "“",
    "”",
    "\\",
    "\\n",
    "\\u00a0",
    "%40",
    "%",
    "\x1b[0m",
    "\n",
    "\r\n",
    " ",
    "\u{a0}",
    "–",
    "-",
    ".",
    "@",
    "+",
    "(",
    ")",
    "[",
    "]",
    "<",
    ">",
    "/",
    "_",
    "é",
    "語",
    "🙂",
    "\0",
];

/// What may come before and after a value.
const SURROUNDINGS: &[(&str, &str)] = &[
    ("", ""),
    (" ", " "),
    ("\n", "\r\n"),
    ("\\n", "\\n"),
    ("\\t", "\\\""),
    ("(", ")"),
    ("\"", "\","),
    ("['", "']"),
    ("`", "`"),
    ("x=", "\n"),
    ("| ", " |"),
    (",", ", "),
    ("<b>", "</b>"),
    (" is ", ". "),
    ("\u{a0}", "\u{a0}"),
    ("是", "。"),
    ("“", "”"),
    ("\x1b[1m", "\x1b[0m"),
    ("\n-  ", "\n"),
];

fn noise() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        20 => select(FRAGMENTS).prop_map(str::to_owned),
        2 => matching(&["[A-Za-z0-9]{1,44}", "[0-9]{1,12}", "[aé]{250,260}"]),
        1 => any::<char>().prop_map(String::from),
    ];
    vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

fn planted() -> impl Strategy<Value = (Detector, String)> {
    prop_oneof![
        8 => (Just(Detector::Secrets), matching(generate::KEYS)),
        1 => (Just(Detector::Card), generate::card()),
        1 => (Just(Detector::Iban), generate::iban()),
        1 => (Just(Detector::Cpf), generate::cpf()),
        1 => (Just(Detector::UsSsn), matching(&["[1-5][0-9]{2}-[1-9][0-9]-[1-9][0-9]{3}"])),
        1 => (Just(Detector::Email), matching(&[r"[a-zé]{2,9}([._+-][a-z0-9]{1,9})?@([a-z]{1,9}\.){1,2}(com|de|museum)"])),
        1 => (Just(Detector::Phone), matching(&[r"\([2-9][0-9]{2}\) [0-9]{3}-[0-9]{4}", r"\+44 ?[1-9][0-9] ?[0-9]{4} ?[0-9]{4}"])),
        1 => (Just(Detector::Ip), any::<u32>().prop_map(|bits| Ipv4Addr::from(bits).to_string())),
        1 => (Just(Detector::Ip), any::<u128>().prop_map(|bits| Ipv6Addr::from(bits).to_string())),
        1 => (Just(Detector::Url), matching(&[r"(https?://|www\.|)[a-z]{4,9}\.(com|org|io)(/[a-z0-9]{1,9}){0,3}(\?q=[a-z]{1,5})?"])),
    ]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn ranges_are_ordered_apart_and_on_boundaries(text in noise(), key in proptest::option::of(select(FRAGMENTS))) {
        for detector in Detector::ALL {
            let mut found = Vec::new();
            detector.find(&text, key, &mut found);
            let mut end = 0;
            for range in found {
                prop_assert!(end <= range.start && range.start < range.end, "{detector:?} {range:?}");
                prop_assert!(text.get(range.clone()).is_some(), "{detector:?} {range:?}");
                end = range.end;
            }
        }
    }

    #[test]
    fn no_detector_finds_anything_in_a_word_that_can_be_skipped(
        word in matching(&[
            "[A-Za-z_]{0,20}",
            "(AKIA|SK|sk_|hf_|ghp_|npm_|eyJ|www|http|pwd|token_|Bearer|[A-Za-z_.:=@1]){1,8}",
        ]),
        key in proptest::option::of(select(FRAGMENTS)),
    ) {
        if Detector::can_skip(&word, key) {
            for detector in Detector::ALL {
                let mut found = Vec::new();
                detector.find(&word, key, &mut found);
                prop_assert!(found.is_empty(), "{detector:?} in {word}");
            }
        }
    }

    #[test]
    fn a_planted_value_is_found_exactly(
        (detector, value) in planted(),
        (open, close) in select(SURROUNDINGS),
        prose in matching(&["([a-zé]{1,9} ){0,9}"]),
    ) {
        let text = format!("{prose}{open}{value}{close} {prose}");
        let start = prose.len() + open.len();
        let mut found = Vec::new();
        detector.find(&text, None, &mut found);
        prop_assert_eq!(found, vec![start..start + value.len()], "{:?}", text);
    }

    #[test]
    fn no_earlier_or_later_line_hides_a_planted_value((detector, value) in planted(), before in noise(), after in noise()) {
        let text = format!("{before}\n{value}\n{after}");
        let start = before.len() + 1;
        let mut found = Vec::new();
        detector.find(&text, None, &mut found);
        prop_assert!(found.iter().any(|range| range.start <= start && start + value.len() <= range.end), "{found:?}");
    }

    #[test]
    fn a_quoted_password_is_found_exactly(
        password in matching(&["[A-Za-z][A-Za-z0-9!#%&*+,./:;=?@^_|~é-]{6,30}[0-9]", "[A-Za-z0-9]{250,300}"]),
        (open, close) in select(&[
            ("password = \"", "\""), ("{'db_password': '", "'}"), (r#"{\"clientSecret\":\""#, r#"\"}"#), ("<password>", "</password>"),
        ][..]),
    ) {
        let mut found = Vec::new();
        Detector::Secrets.find(&format!("{open}{password}{close}"), None, &mut found);
        prop_assert_eq!(found, vec![open.len()..open.len() + password.len()]);
    }
}
