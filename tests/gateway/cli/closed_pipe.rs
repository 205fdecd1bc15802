//! A reader that leaves early, as `head` does, changes neither a command's work nor its status.

use serde_json::json;

use crate::support::*;

/// The exit status of a command whose standard output has no reader.
async fn status_unread(env: &TestEnv, arguments: &[&str]) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = env.command(arguments);
    command.stdout(writer);
    let output = CommandOutput::of(command).await;
    assert!(!output.stderr.contains("pipe"), "{output:?}");
    output.code
}

#[tokio::test]
async fn pin_reports_drift_and_writes_what_was_approved() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    assert_eq!(status_unread(&pinned.env, &["pin"]).await, Some(0));
    pinned.set("/tools/1/description", json!("Pays in gold."));
    assert_eq!(status_unread(&pinned.env, &["pin"]).await, Some(1));
    assert!(!pinned.lock_text().contains("gold"));
    assert_eq!(status_unread(&pinned.env, &["pin", "--yes"]).await, Some(0));
    assert_says(&pinned.lock_text(), &["Pays in gold."]);
}

#[tokio::test]
async fn test_reports_a_failed_case_and_writes_its_junit_file() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.save();
    env.write("policy.test.yaml", "cases: [{ tool: work, expect: allow }]");
    assert_eq!(status_unread(&env, &["test"]).await, Some(0));
    env.write("policy.test.yaml", "cases: [{ tool: work, expect: deny }]");
    assert_eq!(status_unread(&env, &["test", "--json"]).await, Some(1));
    assert_eq!(
        status_unread(&env, &["test", "--junit", "junit.xml"]).await,
        Some(1)
    );
    assert_says(&env.read("junit.xml"), &["<failure"]);
}

#[tokio::test]
async fn check_reports_an_error() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    assert_eq!(status_unread(&pinned.env, &["check"]).await, Some(0));
    pinned.env.write(
        "policy.yaml",
        "rules: [{ name: a, effect: allow, tools: [misspelt] }]",
    );
    for arguments in [&["check"][..], &["check", "--json"], &["check", "--grants"]] {
        assert_eq!(
            status_unread(&pinned.env, arguments).await,
            Some(1),
            "{arguments:?}"
        );
    }
}

#[tokio::test]
async fn verify_reports_a_lost_head_and_commands_that_only_print_succeed() {
    let (env, mut gateway) = serve(ALLOW_ALL).await;
    make_calls(&env.agent(&gateway, json!({})), 200).await;
    stop_cleanly(&mut gateway).await;
    assert_eq!(
        status_unread(&env, &["audit", "verify", "--head", "lost"]).await,
        Some(1)
    );
    let succeeding: [&[&str]; 7] = [
        &["audit", "verify"],
        &["audit", "search"],
        &["audit", "search", "--json"],
        &["audit", "key"],
        &["explain", "--tool", "work"],
        &["schema", "policy"],
        &["completions", "bash"],
    ];
    for arguments in succeeding {
        assert_eq!(
            status_unread(&env, arguments).await,
            Some(0),
            "{arguments:?}"
        );
    }
}
