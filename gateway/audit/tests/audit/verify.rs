//! What the verifier says of intact, tampered and odd trails.

use std::fs;

use mcp_pep_audit::reader::{TrailError, verify};
use mcp_pep_audit::record::{Record, Retention, Start};

use crate::support::{TestEnv, member, outcome, policy_text, rehash};

/// A checkpoint, the outcomes `a`, `b` and `c`, and a checkpoint.
fn signed_trail() -> TestEnv {
    let env = TestEnv::new();
    env.write_signed(&[outcome("a"), outcome("b"), outcome("c")]);
    env
}

fn verdict_after(change: impl FnOnce(&mut Vec<String>)) -> String {
    let env = signed_trail();
    env.edit(0, change);
    env.verdict()
}

/// The verdict on a trail whose second record has these members and a correct hash.
fn verdict_on(members: &str) -> String {
    let env = TestEnv::new();
    env.write(&[]);
    policy_text().keep(&env.folder()).unwrap();
    env.edit(0, |lines| {
        lines.push(format!(r#"{{{members},"hash":""}}"#));
        rehash(lines);
    });
    env.verdict()
}

#[test]
fn an_intact_trail_is_reported_with_its_head() {
    let env = signed_trail();
    let lines = env.lines(0);
    let earlier_head = member(&lines[2], "hash");
    let report = env
        .verify_chains(&["other".into(), earlier_head.clone()])
        .remove(0);
    assert!(report.flaw.is_none());
    assert_eq!(
        (report.first, report.last, report.signed_through),
        (1, 5, 5)
    );
    assert_eq!(report.chain, member(&lines[0], "chain"));
    assert_eq!(report.head, member(&lines[4], "hash"));
    assert_eq!(report.last_time, member(&lines[4], "time"));
    assert_eq!(report.known_heads, [earlier_head]);
}

#[test]
fn an_edit_is_named_with_its_file_and_line() {
    let env = signed_trail();
    env.write(&[outcome("d")]);
    env.edit(1, |lines| lines[1] = lines[1].replace(r#""d""#, r#""e""#));
    let flaw = env.verify().flaw.unwrap();
    assert_eq!(
        flaw.what,
        "this record was edited: it does not match its hash"
    );
    assert_eq!((flaw.record, flaw.line), (7, 2));
    assert_eq!(flaw.file, env.files()[1]);
}

#[test]
fn removed_reordered_and_inserted_lines_are_found() {
    let misplaced = |seq| {
        format!("3: record {seq} was found instead: records were removed, reordered or inserted")
    };
    assert_eq!(verdict_after(|lines| drop(lines.remove(2))), misplaced(4));
    assert_eq!(verdict_after(|lines| lines.swap(2, 3)), misplaced(4));
    assert_eq!(
        verdict_after(|lines| lines.insert(2, lines[1].clone())),
        misplaced(2)
    );
    assert_eq!(
        verdict_after(|lines| lines.insert(2, "text".into())),
        "3: this line is not a record: it was edited or inserted"
    );
    assert_eq!(
        verdict_after(|lines| drop(lines.remove(0))),
        "1: the checkpoint that starts every file was removed or moved"
    );
    assert_eq!(
        verdict_after(Vec::clear),
        "1: this chain's files hold no record"
    );
}

#[test]
fn a_change_to_any_byte_is_found() {
    let env = TestEnv::new();
    env.write_signed(&[outcome("a")]);
    let path = env.files().remove(0);
    let original = fs::read(&path).unwrap();
    // Without its line end, the last line would count as torn.
    for index in 0..original.len() - 1 {
        let mut changed = original.clone();
        changed[index] ^= 1;
        fs::write(&path, changed).unwrap();
        assert_ne!(env.verdict(), "ok", "byte {index}");
    }
}

#[test]
fn fresh_hashes_fail_at_the_next_checkpoint() {
    let verdict = verdict_after(|lines| {
        lines[2] = lines[2].replace(r#""b""#, r#""x""#);
        rehash(lines);
    });
    assert_eq!(
        verdict,
        "5: this checkpoint's signature fails: records after 1 were rewritten"
    );
}

#[test]
fn another_key_verifies_nothing() {
    let env = signed_trail();
    let verify_with = |key: &str| verify(&env.reader(), key, &[], &mut |_| {});
    let mut reports = verify_with(&TestEnv::new().keys.audit_public_keys()).unwrap();
    assert_eq!(
        reports.remove(0).flaw.unwrap().what,
        "this checkpoint was not signed by this key: the key is wrong, or the trail is forged"
    );
    assert!(matches!(verify_with("AAAA"), Err(TrailError::PublicKey)));
}

#[test]
fn records_that_only_the_next_start_signed_are_listed() {
    let env = TestEnv::new();
    env.write(&[outcome("a"), outcome("b")]);
    assert_eq!(env.verify().signed_through, 1);
    env.write_signed(&[Record::Start(Start::default())]);
    env.write(&[Record::Start(Start::default())]);
    assert_eq!(env.verify().signed_late, [(2, 3)]);
}

#[test]
fn only_a_signed_retention_record_explains_a_removed_file() {
    let retention = |through| [Record::Retention(Retention { file: 1, through })];
    let verdict_without_first_file = |env: TestEnv| {
        fs::remove_file(&env.files()[0]).unwrap();
        env.verdict()
    };
    let removed = |first| {
        format!("{first}: records {first} to 5 were removed, and not by the retention setting")
    };

    let env = signed_trail();
    env.write_signed(&retention(5));
    assert_eq!(verdict_without_first_file(env), "ok");

    let env = signed_trail();
    env.write_signed(&retention(3));
    assert_eq!(verdict_without_first_file(env), removed(4));

    // The checkpoint that starts the next file does not count.
    let env = signed_trail();
    env.write(&retention(5));
    env.write_signed(&[]);
    assert_eq!(verdict_without_first_file(env), removed(1));
}

#[test]
fn an_edited_policy_is_found() {
    let env = TestEnv::new();
    let policy = policy_text();
    let mut start = Start::default();
    start
        .policies
        .0
        .push(("s".into(), policy.digest.as_str().into()));
    env.write(&[Record::Start(start)]);
    policy.keep(&env.folder()).unwrap();
    assert_eq!(env.verdict(), "ok");

    let path = env.reader().policy_path(&policy.digest);
    fs::write(&path, "edited").unwrap();
    assert_eq!(
        env.verdict(),
        format!(
            "2: the policy that it names, {}, was edited or removed",
            path.display()
        )
    );
}

#[test]
fn every_text_that_names_a_policy_is_checked() {
    let stored = format!(r#""type":"decision","policy":"{}""#, policy_text().digest);
    for (members, is_accepted) in [
        (stored.as_str(), true),
        (r#""type":"decision""#, true),
        (r#""type":"decision","server":"s","policy":7"#, true),
        // An endpoint's own records name no policy in this way.
        (r#""type":"decision","policy":"""#, true),
        (r#""type":"decision","policy":"ab""#, false),
        (r#""type":"d\u0065cision","p\u006flicy":"ab""#, false),
        (r#""type":"outcome","policy":"ab""#, true),
        (r#""type":"start","policies":["ab"]"#, true),
        (r#""type":"start","policies":{"s":7}"#, true),
        (r#""type":"start","policies":{"s":7,"t":"ab"}"#, false),
        (r#""type":"reload","policies":{"s":"ab","t":null}"#, false),
        (r#""type":"reload","result":"error""#, true),
    ] {
        let verdict = verdict_on(&format!(r#""seq":2,{members}"#));
        let expected = if is_accepted {
            "ok"
        } else {
            "2: the policy that it names"
        };
        assert!(verdict.starts_with(expected), "{members}: {verdict}");
    }
}

#[test]
fn odd_lines_with_correct_hashes() {
    let not_a_record = "this line is not a record: it was edited or inserted";
    for (members, expected) in [
        (r#""seq":2"#, "ok"),
        (r#""seq":2,"type":"later""#, "ok"),
        (r#""seq":2,"type":"retention","through":"all""#, "ok"),
        (
            r#""seq":2,"type":"checkpoint","signature":7"#,
            "after 1 were rewritten",
        ),
        (
            r#""v":2,"seq":2"#,
            "has records of format 2, which this version cannot read",
        ),
        (r#""seq":"2""#, not_a_record),
        (r#""seq":0"#, not_a_record),
        (r#""seq":18446744073709551615"#, not_a_record),
        (r#""seq":2,"seq":2"#, not_a_record),
    ] {
        let verdict = verdict_on(members);
        assert!(verdict.ends_with(expected), "{members}: {verdict}");
    }
}
