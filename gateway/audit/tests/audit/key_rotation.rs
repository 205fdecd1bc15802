//! A trail that spans rotations of the audit key, and what a holder of an old key can do to it.

use std::sync::Arc;

use mcp_pep_audit::reader::{ChainReport, verify};
use mcp_pep_audit::record::{KeyRotated, Record};
use mcp_pep_auth::keys::Keys;

use crate::support::{TestEnv, append_and_flush, close, outcome};

/// Returns the record that the rotation should leave.
fn rotate(env: &TestEnv) -> Record {
    let from = env.keys.audit_key().public_key.as_str().into();
    let to = Keys::rotate_audit_key(&env.keys_file()).unwrap().into();
    env.keys.refresh();
    Record::KeyRotated(KeyRotated {
        kind: "audit".into(),
        from,
        to,
    })
}

fn verify_with(env: &TestEnv, keys: &str) -> ChainReport {
    verify(&env.reader(), keys, &[], &mut |_| {})
        .unwrap()
        .remove(0)
}

fn key_changes(report: &ChainReport) -> Vec<u64> {
    report
        .key_changes
        .iter()
        .map(|change| change.record)
        .collect()
}

#[test]
fn a_running_trail_records_the_rotation_and_both_keys_sign_it() {
    let env = TestEnv::new();
    let trail = env.open();
    append_and_flush(&trail, &[outcome("a")]);
    let rotated = rotate(&env);
    close(trail);
    env.write_signed(&[outcome("b")]);

    assert_eq!(env.records(), [outcome("a"), rotated, outcome("b")]);
    let report = env.verify();
    assert!(report.flaw.is_none() && !report.ends_under_old_key);
    assert_eq!(key_changes(&report), [5]);
}

#[test]
fn each_rotation_while_stopped_is_recorded_once_at_the_next_start() {
    let env = TestEnv::new();
    env.write_signed(&[]);
    let first = rotate(&env);
    assert!(env.verify().ends_under_old_key);
    env.write(&[outcome("a")]);
    env.tear(1);
    env.write_signed(&[]);
    let second = rotate(&env);
    env.write_signed(&[]);

    assert_eq!(env.records(), [first, outcome("a"), second]);
    assert_eq!(env.verdict(), "ok");
    assert_eq!(key_changes(&env.verify()), [3, 8]);
}

#[test]
fn the_trail_cannot_name_a_key_that_the_verifier_was_not_given() {
    let env = TestEnv::new();
    let old = env.keys.audit_public_keys();
    env.write_signed(&[]);
    rotate(&env);
    env.write_signed(&[]);
    let flaw = verify_with(&env, &old).flaw.unwrap();
    assert_eq!(flaw.record, 3);
    assert!(flaw.what.contains("an audit key that was not given"));

    let new = &env.keys.audit_key().public_key;
    assert!(
        verify_with(&env, &format!("\u{feff}{old}\r\n\r\n{old}\n{new}\r\n"))
            .flaw
            .is_none()
    );
    assert!(verify_with(&env, &format!("{new} {old}")).flaw.is_some());
}

#[test]
fn an_old_key_cannot_add_to_a_chain_that_a_new_key_has_signed() {
    let mut env = TestEnv::new();
    let old_keys = Arc::new(Keys::load(&env.keys_file()).unwrap());
    rotate(&env);
    env.write_signed(&[outcome("a")]);
    let trusted = env.keys.audit_public_keys();

    env.keys = old_keys;
    env.write_signed(&[outcome("forged")]);
    let flaw = verify_with(&env, &trusted).flaw.unwrap();
    assert_eq!(flaw.record, 4);
    assert!(flaw.what.contains("an older key"));
}
