//! `audit verify` on trails that were changed.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// A stopped gateway's trail of three files, each with a start, three calls and a stop.
async fn finished_trail() -> TestEnv {
    let env = TestEnv::new(ALLOW_ALL).await;
    for _ in 0..3 {
        let mut gateway = env.start().await;
        make_calls(&env.agent(&gateway, json!({})), 3).await;
        stop_cleanly(&mut gateway).await;
    }
    env
}

fn lines(file: &Path) -> Vec<String> {
    std::fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn write(file: &Path, lines: &[String]) {
    std::fs::write(
        file,
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    )
    .unwrap();
}

fn field(line: &str, key: &str) -> Value {
    serde_json::from_str::<Value>(line).unwrap()[key].clone()
}

fn first_decision(lines: &[String]) -> usize {
    lines
        .iter()
        .position(|line| field(line, "type") == "decision")
        .unwrap()
}

/// Works out every hash after the first line's again, as someone without the key can.
fn rehash(lines: &mut [String]) {
    for at in 1..lines.len() {
        let hashed = lines[at].rsplit_once(",\"hash\":").unwrap().0.to_owned();
        let hash = base64url(sha256(format!(
            "{}{hashed}",
            field(&lines[at - 1], "hash").as_str().unwrap()
        )));
        lines[at] = format!("{hashed},\"hash\":\"{hash}\"}}");
    }
}

fn append_forged(file: &Path, members: &str) {
    let mut all = lines(file);
    let last = all.last().unwrap();
    let seq = field(last, "seq").as_u64().unwrap() + 1;
    let time = field(last, "time");
    all.push(format!(
        r#"{{"v":1,"seq":{seq},"time":{time},{members},"hash":""}}"#
    ));
    rehash(&mut all);
    write(file, &all);
}

async fn flaw(env: &TestEnv) -> Value {
    let output = env.run(&["audit", "verify", "--json"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    serde_json::from_str::<Value>(&output.stdout).unwrap()["flaw"].clone()
}

#[tokio::test]
async fn the_first_edited_removed_reordered_or_inserted_record_is_named() {
    let env = finished_trail().await;
    let file = &trail_files(&env)[1];
    let original = lines(file);
    let at = first_decision(&original);
    let seq = field(&original[at], "seq");
    type Change = fn(&mut Vec<String>, usize);
    let changes: [(&str, Change); 7] = [
        ("edited", |lines, at| {
            lines[at] = lines[at].replace("user-1", "user-2")
        }),
        ("edited", |lines, at| {
            lines[at] = lines[at].replacen(',', ", ", 1)
        }),
        ("removed", |lines, at| drop(lines.remove(at))),
        ("reordered", |lines, at| lines.swap(at, at + 1)),
        ("inserted", |lines, at| {
            lines.insert(at, lines[at - 1].clone())
        }),
        ("inserted", |lines, at| {
            lines.insert(at, "not a record".into())
        }),
        ("not a record", |lines, at| lines[at].truncate(50)),
    ];
    for (word, change) in changes {
        let mut changed = original.clone();
        change(&mut changed, at);
        write(file, &changed);
        assert_has(&flaw(&env).await, json!({ "record": seq, "line": at + 1 }));
        let place = format!("{}:{}", file.file_name().unwrap().display(), at + 1);
        assert_says(
            &env.run(&["audit", "verify"]).await.stdout,
            &[&format!("BROKEN at record {seq}"), word, &place],
        );
    }
    write(file, &original);
    verify_trail(&env).await;
}

#[tokio::test]
async fn a_chain_rewritten_with_fresh_hashes_fails_at_its_next_signature() {
    let env = finished_trail().await;
    let file = &trail_files(&env)[2];
    let mut all = lines(file);
    let at = first_decision(&all);
    all[at] = all[at].replace("user-1", "user-2");
    rehash(&mut all);
    write(file, &all);
    let checkpoint = all[at..]
        .iter()
        .find(|line| field(line, "type") == "checkpoint")
        .unwrap();
    let found = flaw(&env).await;
    assert_eq!(found["record"], field(checkpoint, "seq"));
    assert_says(found["what"].as_str().unwrap(), &["rewritten"]);
}

#[tokio::test]
async fn removed_and_emptied_files_and_edited_policies_are_found() {
    let env = finished_trail().await;
    let policy = format!("state/audit/policies/{}.yaml", hex(sha256(ALLOW_ALL)));
    env.write(&policy, PAYMENTS);
    assert_says(
        flaw(&env).await["what"].as_str().unwrap(),
        &["policy", "edited"],
    );
    env.write(&policy, ALLOW_ALL);
    for file in &trail_files(&env)[..2] {
        let original = lines(file);
        std::fs::remove_file(file).unwrap();
        assert_eq!(flaw(&env).await["record"], field(&original[0], "seq"));
        write(file, &[]);
        assert_eq!(flaw(&env).await["record"], field(&original[0], "seq"));
        write(file, &original);
    }
    trail_files(&env).iter().for_each(|file| write(file, &[]));
    assert_eq!(flaw(&env).await["record"], 1);
}

#[tokio::test]
async fn a_forged_retention_record_excuses_no_removal_even_after_a_restart() {
    let env = finished_trail().await;
    let all = trail_files(&env);
    let through = field(lines(&all[0]).last().unwrap(), "seq");
    std::fs::remove_file(&all[0]).unwrap();
    append_forged(
        &all[2],
        &format!(r#""type":"retention","file":1,"through":{through}"#),
    );
    assert_eq!(flaw(&env).await["record"], 1);
    stop_cleanly(&mut env.start().await).await;
    assert_eq!(flaw(&env).await["record"], 1);
}

#[tokio::test]
async fn records_that_lay_unsigned_are_never_called_proven() {
    let env = finished_trail().await;
    let seq = verify_trail(&env).await[0]["last"].as_u64().unwrap() + 1;
    append_forged(
        &trail_files(&env)[2],
        r#""type":"decision","user":"forged""#,
    );
    assert_has(
        &verify_trail(&env).await[0],
        json!({ "last": seq, "signed_through": seq - 1 }),
    );
    assert_says(
        &stdout_of(&env, &["audit", "verify"]).await,
        &["not proven"],
    );
    stop_cleanly(&mut env.start().await).await;
    assert_eq!(
        verify_trail(&env).await[0]["signed_late"],
        json!([[seq, seq]])
    );
    assert_says(
        &stdout_of(&env, &["audit", "verify"]).await,
        &["signed only at the next start"],
    );
}

#[tokio::test]
async fn a_torn_last_line_is_accepted_before_and_after_a_restart() {
    let env = finished_trail().await;
    let file = &trail_files(&env)[2];
    let text = std::fs::read(file).unwrap();
    std::fs::write(file, &text[..text.len() - 30]).unwrap();
    assert_says(
        &stdout_of(&env, &["audit", "verify"]).await,
        &["incomplete line"],
    );
    stop_cleanly(&mut env.start().await).await;
    assert_eq!(verify_trail(&env).await[0]["torn_lines"], 1);
    wait_for_records(&env, &["--type", "start"], 4).await;
}

#[tokio::test]
async fn a_cut_tail_shows_only_against_a_head_kept_elsewhere_and_verify_says_so() {
    let env = finished_trail().await;
    let head = verify_trail(&env).await[0]["head"]
        .as_str()
        .unwrap()
        .to_owned();
    stdout_of(&env, &["audit", "verify", "--head", &head]).await;
    std::fs::remove_file(&trail_files(&env)[2]).unwrap();
    assert_says(
        &stdout_of(&env, &["audit", "verify"]).await,
        &["cannot show", "cut", "--head"],
    );
    let output = env.run(&["audit", "verify", "--head", &head]).await;
    assert_eq!(output.code, Some(1));
    assert_says(&output.stdout, &["BROKEN", &head]);
    assert_says(
        &env.run(&["audit", "verify", "--json", "--head", &head])
            .await
            .stdout,
        &["\"ok\":false"],
    );
}

#[tokio::test]
async fn the_public_key_alone_verifies_and_no_other_does() {
    let env = finished_trail().await;
    let key = stdout_of(&env, &["audit", "key"]).await;
    env.write("audit.pub", &key);
    for secret in ["state/keys.json", "gateway.yaml"] {
        std::fs::remove_file(env.path(secret)).unwrap();
    }
    let verify = async |key: &str| {
        env.run(&[
            "audit",
            "verify",
            "--dir",
            "state/audit",
            "--public-key",
            key,
        ])
        .await
    };
    assert_eq!(
        (
            verify(key.trim()).await.code,
            verify("audit.pub").await.code
        ),
        (Some(0), Some(0))
    );
    let other = env_with_old_trail().await;
    let wrong = verify(stdout_of(&other, &["audit", "key"]).await.trim()).await;
    assert_eq!(wrong.code, Some(1));
    assert_says(&wrong.stdout, &["not signed by this key"]);
    let mistyped = verify("audit.pbu").await;
    assert_eq!(
        (mistyped.code, mistyped.stdout.as_str()),
        (Some(1), ""),
        "a typing error is no sign of forgery"
    );
}

#[tokio::test]
async fn text_from_a_forged_record_cannot_drive_the_terminal() {
    let env = finished_trail().await;
    append_forged(
        &trail_files(&env)[2],
        r#""type":"reload","policies":{"s":"\u001b[2J\nchain 1: ok"}"#,
    );
    let output = env.run(&["audit", "verify"]).await;
    assert_eq!(
        (
            output.code,
            output.stdout.lines().count(),
            output.stdout.contains('\u{1b}')
        ),
        (Some(1), 2, false)
    );
}

#[tokio::test]
async fn a_later_format_is_refused_by_name() {
    let env = finished_trail().await;
    let file = &trail_files(&env)[2];
    std::fs::write(
        file,
        std::fs::read_to_string(file)
            .unwrap()
            .replace("{\"v\":1,", "{\"v\":2,"),
    )
    .unwrap();
    for command in ["search", "verify"] {
        let output = env.run(&["audit", command]).await;
        assert_eq!(output.code, Some(1));
        assert_says(&(output.stdout + &output.stderr), &["format 2"]);
    }
}
