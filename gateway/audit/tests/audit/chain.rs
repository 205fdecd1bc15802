//! Writing a chain: its hashes and signatures, restarts, replicas and displaced files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_audit::reader::last_record;
use mcp_pep_audit::record::{FileDisplaced, Record, Stop};
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_common::encoding::{from_base64, hex, sha256};
use tokio::time::Instant;

use crate::support::{
    TestEnv, append_and_flush, block_on, member, outcome, policy_text, rehash, source,
};

#[test]
fn hashes_and_signatures_are_as_the_manual_describes() {
    let env = TestEnv::new();
    env.write_signed(&[outcome("a"), outcome("b")]);
    let lines = env.lines(0);
    assert_eq!(member(&lines[0], "head"), "");
    let mut rehashed = lines.clone();
    rehash(&mut rehashed);
    assert_eq!(rehashed, lines);

    let chain = member(&lines[3], "chain");
    let time = member(&lines[3], "time");
    let previous = member(&lines[2], "hash");
    let signed = format!("mcp-pep audit 1\n{chain}\n4\n{time}\n{previous}");
    let signature = from_base64(member(&lines[3], "signature")).unwrap();
    let key = UnparsedPublicKey::new(&ED25519, from_base64(env.keys.audit_public_keys()).unwrap());
    assert!(key.verify(signed.as_bytes(), &signature).is_ok());
    assert_eq!(
        env.files(),
        [env.folder().join(format!("{chain}-000001.jsonl"))]
    );
}

#[test]
fn a_restart_continues_from_the_last_complete_record() {
    let env = TestEnv::new();
    env.write(&[outcome("a")]);
    let head = member(&env.lines(0)[1], "hash");
    env.tear(0);
    assert_eq!(
        last_record(&env.files()[0]).unwrap(),
        Some((2, head.clone()))
    );

    env.write(&[outcome("b")]);
    assert_eq!(member(&env.lines(1)[0], "head"), head);
    let report = env.verify();
    assert!(report.flaw.is_none());
    assert_eq!(report.last, 4);
    assert_eq!(report.torn, env.files()[..1]);
}

#[test]
fn a_restart_finds_a_very_long_last_record() {
    let env = TestEnv::new();
    env.write(&[outcome(&"a".repeat(100_000))]);
    assert_eq!(env.open().last_written_seq(), 2);
}

#[test]
fn a_second_writer_begins_its_own_chain() {
    let env = TestEnv::new();
    let first = env.open();
    append_and_flush(&first, &[outcome("a")]);
    env.write(&[outcome("b")]);
    let reports = env.verify_chains(&[]);
    assert_eq!(reports.len(), 2);
    assert!(
        reports
            .iter()
            .all(|report| report.flaw.is_none() && report.last == 2)
    );
}

#[test]
fn a_checkpoint_follows_ten_thousand_records() {
    let env = TestEnv::new();
    env.write(&vec![Record::Stop(Stop); 10_001]);
    let report = env.verify();
    assert!(report.flaw.is_none());
    assert_eq!(report.signed_through, 10_002);

    env.edit(0, |lines| {
        lines[10_001] = lines[10_001].replace(r#""checkpoint""#, r#""stop""#);
        rehash(lines);
    });
    assert_eq!(
        env.verdict(),
        "10002: checkpoints after record 1 were removed"
    );
}

#[test]
fn a_commit_returns_once_the_record_is_in_the_file() {
    let env = TestEnv::new();
    let trail = Arc::new(env.open());
    block_on(async {
        let maintenance = trail.start_threads().unwrap();
        tokio::spawn(trail.clone().run_group_commit());
        let seq = trail.append(&outcome("a"));
        let deadline = Instant::now() + Duration::from_secs(60);
        assert_eq!(trail.commit(seq, deadline).await, Ok(()));
        assert_eq!(env.records(), [outcome("a")]);
        maintenance.close().await;
    });
}

#[test]
fn a_commit_fails_while_the_trail_cannot_be_written() {
    let env = TestEnv::new();
    let trail = env.open();
    assert!(trail.flush());
    fs::remove_dir_all(env.folder()).unwrap();
    fs::write(env.folder(), "a file in the folder's place").unwrap();
    let seq = trail.append(&outcome("a"));
    assert!(!trail.flush());
    assert!(!trail.is_healthy());
    assert_eq!(
        block_on(trail.commit(seq, Instant::now())),
        Err(TrailUnavailable)
    );

    fs::remove_file(env.folder()).unwrap();
    assert!(trail.flush());
    assert!(trail.is_healthy());
    assert_eq!(env.records()[0], outcome("a"));
}

#[test]
fn a_displaced_file_is_recorded_in_a_new_one() {
    for how in ["moved", "removed", "truncated"] {
        let env = TestEnv::new();
        let trail = env.open();
        append_and_flush(&trail, &[outcome("a")]);
        let path = env.files().remove(0);
        match how {
            "moved" => fs::rename(&path, path.with_extension("old")).unwrap(),
            "removed" => fs::remove_file(&path).unwrap(),
            _ => fs::write(&path, "").unwrap(),
        }
        assert!(trail.flush());
        let expected = FileDisplaced {
            file: 1,
            how: how.into(),
            through: 2,
        };
        assert_eq!(env.records(), [Record::FileDisplaced(expected)]);
        assert_eq!(
            env.verdict(),
            "1: records 1 to 2 were removed, and not by the retention setting"
        );
    }
}

#[test]
fn a_policy_is_stored_under_the_digest_of_its_joined_files() {
    let env = TestEnv::new();
    let policy = PolicyText::new(&[source("a"), source("b")]);
    assert_eq!(policy.digest, hex(sha256("a\n---\nb")));
    env.open().store_policy(&policy);
    let path = env
        .folder()
        .join(format!("policies/{}.yaml", policy.digest));
    assert_eq!(fs::read_to_string(path).unwrap(), "a\n---\nb");
}

#[test]
fn only_the_owner_can_read_the_files() {
    let env = TestEnv::new();
    let policy = policy_text();
    env.open().store_policy(&policy);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&env.folder()), 0o700);
    assert_eq!(mode(&env.files()[0]), 0o600);
    assert_eq!(
        mode(&PolicyText::path(&env.folder(), &policy.digest)),
        0o600
    );
}
