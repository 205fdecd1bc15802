//! Redaction: no match stays in a text, even behind percent-encoding, and JSON stays JSON.

use std::sync::LazyLock;

use mcp_pep_wire::json::quoted;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::detectors::find_all;
use crate::fixture::Fixture;
use crate::judge::{parse, released};

const POLICY: &str = r#"
results:
  - name: redact
    tools: t
    redact: [secrets, card, iban, us_ssn, cpf, email, phone, ip, url, { name: badge, matches: "zq-[0-9]{3}" }]
"#;

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(POLICY));
/// No escape ends in `z`, so a badge cannot also be read as the end of one.
static BADGE: LazyLock<Regex> = LazyLock::new(|| Regex::new("zq-[0-9]{3}").unwrap());
static MARKER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[REDACTED:[a-z_]+\]").unwrap());

pub fn check(input: &str) {
    let message = format!(r#"{{"result":{{"text":{}}}}}"#, quoted(input));
    let message = released(&FIXTURE, &message).unwrap();
    let redacted = message.root().at(&["result", "text"]).unwrap();
    let redacted = redacted.text().unwrap();
    if !input.trim_ascii_start().starts_with(['{', '[']) {
        check_plain_text(input, &redacted);
    } else if parse(input).is_some() {
        assert!(parse(&redacted).is_some(), "{redacted}");
        released(&FIXTURE, input).unwrap();
    }
}

fn check_plain_text(text: &str, redacted: &str) {
    let decoded = percent_decode_str(redacted).decode_utf8_lossy();
    assert!(!BADGE.is_match(&decoded), "{redacted}");

    // Apart from its markers, the redacted text has only characters that no detector matched.
    let matches = find_all(text, Some("text"));
    let mut unmatched = text
        .char_indices()
        .filter(|(at, _)| !matches.iter().any(|range| range.contains(at)));
    for kept in MARKER.replace_all(redacted, "").chars() {
        assert!(unmatched.any(|(_, letter)| letter == kept), "{redacted}");
    }
}
