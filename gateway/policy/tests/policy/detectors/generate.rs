//! Makes keys at run time, so that the repository holds nothing that looks like a live credential.

use proptest::prelude::*;
use proptest::strategy::{Union, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::TestRunner;

/// The keys that are known by their own format, as regular expressions.
pub(super) const KEYS: &[&str] = &[
    "(AKIA|ASIA)[A-Z2-7]{16}",
    "gh[pousr]_[A-Za-z0-9]{36}",
    "github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}",
    "gl(pat|rt|dt)-[A-Za-z0-9_-]{20}",
    "xox[bp]-[0-9]{12}-[0-9]{13}-[A-Za-z0-9]{24}",
    "[sr]k_(live|test)_[A-Za-z0-9]{24,99}",
    "AIza[A-Za-z0-9_-]{35}",
    r"ya29\.[A-Za-z0-9_-]{120}",
    "sk-[A-Za-z0-9]{48}",
    "sk-proj-[A-Za-z0-9_-]{156}",
    "sk-ant-api03-[A-Za-z0-9_-]{93}AA",
    "[A-Za-z0-9]{3}8Q~[A-Za-z0-9_~.-]{33}[a-z]",
    r"[A-Za-z0-9][A-Za-z0-9+/]{75}\+ASt[A-Za-z0-9+/]{6}==",
    "npm_[A-Za-z0-9]{36}",
    "pypi-AgE[A-Za-z0-9_-]{150}",
    "SK[0-9a-f]{32}",
    r"SG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}",
    "hf_[A-Za-z]{34}",
    "[0-9a-f]{32}-us[1-9]",
    "[1-9][0-9]{9}:AA[A-Za-z0-9_-]{33}",
    r"M[A-Za-z0-9]{25}\.[A-Za-z0-9_-]{6}\.[A-Za-z0-9_-]{38}",
    r"eyJ[A-Za-z0-9]{33}\.eyJ[A-Za-z0-9_-]{20,600}\.[A-Za-z0-9_-]{43}",
    "-----BEGIN (RSA |EC |OPENSSH |)PRIVATE KEY-----\n([A-Za-z0-9+/]{64}\n){2,5}[A-Za-z0-9+/]{2,40}==\n-----END PRIVATE KEY-----",
];

pub(super) fn matching(patterns: &[&str]) -> impl Strategy<Value = String> + use<> {
    Union::new(
        patterns
            .iter()
            .map(|pattern| string_regex(pattern).unwrap()),
    )
}

/// One string that matches `pattern`, the same on every run.
pub(super) fn sample(pattern: &str) -> String {
    matching(&[pattern])
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current()
}

pub(super) fn card() -> impl Strategy<Value = String> {
    let body = matching(&["4[0-9]{14}", "5[1-5][0-9]{13}", "6011[0-9]{11}"]);
    (body, matching(&["[ \u{a0}\u{202f}‑–-]?"])).prop_map(|(body, separator)| {
        let weighted = body
            .bytes()
            .zip([2, 1].into_iter().cycle())
            .map(|(digit, weight)| u32::from(digit - b'0') * weight);
        let sum: u32 = weighted.map(|product| product / 10 + product % 10).sum();
        in_fours(&format!("{body}{}", (10 - sum % 10) % 10), &separator)
    })
}

pub(super) fn iban() -> impl Strategy<Value = String> {
    (matching(&["[0-9]{18}"]), matching(&["[ \u{a0}]?"])).prop_map(|(account, separator)| {
        // `DE00` counts as 131400.
        let check = 98 - format!("{account}131400").parse::<u128>().unwrap() % 97;
        in_fours(&format!("DE{check:02}{account}"), &separator)
    })
}

pub(super) fn cpf() -> impl Strategy<Value = String> {
    matching(&[r"12[0-9]\.[0-9]{3}\.[0-9]{3}-"]).prop_map(|mut number| {
        for _ in 0..2 {
            let digits = number.chars().rev().filter_map(|c| c.to_digit(10));
            let remainder = digits
                .zip(2..)
                .map(|(digit, weight)| digit * weight)
                .sum::<u32>()
                % 11;
            number += &(if remainder < 2 { 0 } else { 11 - remainder }).to_string();
        }
        number
    })
}

fn in_fours(text: &str, separator: &str) -> String {
    let groups: Vec<_> = text
        .as_bytes()
        .chunks(4)
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(separator)
}
