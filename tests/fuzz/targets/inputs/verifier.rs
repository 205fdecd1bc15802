//! The audit trail's verifier, on edits of a trail that a real gateway signed.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;

use mcp_pep_audit::reader::verify;
use mcp_pep_common::encoding::{base64, sha256};

use crate::keys::{FORMAT_1, KEYS};
use crate::trail::TestTrail;

/// The signed trail's lines, in the order of their `seq`.
static ORIGINAL: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut lines = Vec::new();
    for number in 1..=2 {
        let path = format!("{FORMAT_1}/audit/2a553aa0-{number:06}.jsonl");
        lines.extend(fs::read_to_string(path).unwrap().lines().map(String::from));
    }
    lines
});

pub fn check(bytes: &[u8]) {
    check_signed_records(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        check_signed_records(with_new_hashes(text).as_bytes());
    }
}

/// Every record that the verifier reports as signed is the original.
fn check_signed_records(bytes: &[u8]) {
    let trail = TestTrail::new(bytes);
    let policies = trail.folder.path().join("policies");
    symlink(format!("{FORMAT_1}/audit/policies"), policies).unwrap();
    let reports = verify(&trail.reader, &KEYS.audit_public_keys(), &[], &mut |_| {}).unwrap();
    let report = &reports[0];
    let lines = bytes.split(|byte| *byte == b'\n');
    for (seq, line) in (report.first..report.signed_through).zip(lines) {
        assert_eq!(line, ORIGINAL[seq as usize - 1].as_bytes());
    }
}

/// A forger needs no key to work out the hashes again, and a fuzzer cannot guess them.
fn with_new_hashes(text: &str) -> String {
    let mut forged = String::new();
    let mut hash = String::new();
    for line in text.lines() {
        if let Some((hashed_text, _)) = line.rsplit_once(r#","hash":""#) {
            hash = base64(sha256(hash + hashed_text));
            forged.push_str(&format!("{hashed_text},\"hash\":\"{hash}\"}}\n"));
        }
    }
    forged
}
