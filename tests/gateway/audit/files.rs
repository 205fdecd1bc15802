//! Rotation, retention, standard output, and folders that are shared or taken away.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

async fn with_settings(settings: serde_json::Value) -> TestEnv {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["audit"] = settings;
    env
}

/// Calls until the open file is full and another is begun, and returns how many calls that took.
async fn fill_a_file(env: &TestEnv, agent: &Agent) -> usize {
    let open = trail_files(env).pop();
    let mut count = 0;
    let one_more = async || {
        make_calls(agent, 1).await;
        count += 1;
        (trail_files(env).pop() != open).then_some(count)
    };
    eventually("a new file", one_more).await
}

fn make_old(file: &std::path::Path) {
    std::fs::File::open(file)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
}

#[tokio::test]
async fn files_rotate_as_one_chain_and_none_is_deleted_unasked() {
    let env = with_settings(json!({ "file_size": "4KiB" })).await;
    let mut count = 0;
    for _ in 0..2 {
        let mut gateway = env.start().await;
        count += fill_a_file(&env, &env.agent(&gateway, json!({}))).await;
        stop_cleanly(&mut gateway).await;
        trail_files(&env).iter().for_each(|file| make_old(file));
    }
    let all = search_trail(&env, &[]).await;
    assert!(
        all.iter()
            .zip(1..)
            .all(|(record, number)| record["seq"] == number)
    );
    assert!(trail_files(&env).len() >= 4);
    assert!(
        trail_files(&env)
            .iter()
            .all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
    wait_for_records(&env, &["--tool", "work"], 2 * count).await;
    assert_has(
        &verify_trail(&env).await[0],
        json!({ "first": 1, "last": all.len(), "signed_through": all.len(), "signed_late": [] }),
    );
}

#[tokio::test]
async fn retention_removes_only_old_files_and_the_rest_still_verifies() {
    let env = with_settings(json!({ "file_size": "4KiB", "retention": "30d" })).await;
    let mut gateway = env.start().await;
    for _ in 0..2 {
        fill_a_file(&env, &env.agent(&gateway, json!({}))).await;
    }
    let before = trail_files(&env);
    make_old(&before[0]);
    eventually("the removal", async || (!before[0].exists()).then_some(())).await;
    stop_cleanly(&mut gateway).await;
    assert!(before[1..].iter().all(|file| file.exists()));
    let through = wait_for_records(&env, &["--type", "retention"], 1).await[0]["through"]
        .as_u64()
        .unwrap();
    assert_eq!(verify_trail(&env).await[0]["first"], through + 1);
    assert_says(
        &stdout_of(&env, &["audit", "verify"]).await,
        &["removed by the retention setting"],
    );

    // The start record went with the first file, and the decisions still name their policy.
    let policy = format!("state/audit/policies/{}.yaml", hex(sha256(ALLOW_ALL)));
    env.write(&policy, PAYMENTS);
    assert_eq!(env.run(&["audit", "verify"]).await.code, Some(1));
    env.write(&policy, ALLOW_ALL);
    std::fs::remove_file(&before[1]).unwrap();
    assert_eq!(env.run(&["audit", "verify"]).await.code, Some(1));
}

#[tokio::test]
async fn a_file_size_too_small_to_hold_calls_is_an_error() {
    let env = with_settings(json!({ "file_size": "64" })).await;
    env.save();
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert_says(&(output.stdout + &output.stderr), &["4KiB"]);
}

#[tokio::test]
async fn standard_output_gets_the_same_lines_only_when_asked() {
    for is_asked in [true, false] {
        let env = with_settings(json!({ "stdout": is_asked })).await;
        env.save();
        let mut command = env.command(&["run"]);
        command.stdout(std::fs::File::create(env.path("shipped")).unwrap());
        let mut gateway = GatewayProcess::start(command).await;
        make_calls(&env.agent(&gateway, json!({})), 3).await;
        stop_cleanly(&mut gateway).await;
        let expected = if is_asked {
            env.trail_text()
        } else {
            String::new()
        };
        assert_eq!(env.read("shipped"), expected);
    }
}

#[tokio::test]
async fn a_shipper_that_reads_nothing_stalls_no_call() {
    let env = with_settings(json!({ "stdout": true })).await;
    env.save();
    let mut command = env.command(&["run"]);
    command.stdout(std::process::Stdio::piped());
    let mut gateway = GatewayProcess::start(command).await;
    // Several times what a pipe holds.
    make_calls(&env.agent(&gateway, json!({ "sub": "u".repeat(8000) })), 40).await;
    stop_cleanly(&mut gateway).await;
    wait_for_records(&env, &["--tool", "work"], 80).await;
}

#[tokio::test]
async fn a_folder_that_is_deleted_or_moved_is_made_again_and_the_gap_shows() {
    for is_deleted in [true, false] {
        let (env, gateway) = serve(ALLOW_ALL).await;
        let agent = env.agent(&gateway, json!({}));
        make_calls(&agent, 1).await;
        std::fs::rename(env.path("state/audit"), env.path("moved")).unwrap();
        if is_deleted {
            std::fs::remove_dir_all(env.path("moved")).unwrap();
        }
        gateway.wait_for_log("by another program").await;
        assert_eq!(agent.call("after", json!({})).await.reason(), "ok");
        wait_for_records(&env, &["--tool", "after"], 2).await;
        assert!(
            env.path(&format!(
                "state/audit/policies/{}.yaml",
                hex(sha256(ALLOW_ALL))
            ))
            .exists()
        );

        let _replica = env.start().await;
        let output = env.run(&["audit", "verify"]).await;
        assert_eq!(output.code, Some(1));
        assert_says(
            &output.stdout,
            &["BROKEN at record 1", "removed", ": ok, records 1 to"],
        );
    }
}

#[tokio::test]
async fn replicas_on_one_folder_each_have_a_chain_and_a_search_merges_them() {
    let env = TestEnv::new(ALLOW_ALL).await;
    for _ in 0..2 {
        let mut one = env.start().await;
        let mut other = env.start().await;
        for gateway in [&one, &other, &one, &other] {
            make_calls(&env.agent(gateway, json!({})), 1).await;
        }
        stop_cleanly(&mut one).await;
        stop_cleanly(&mut other).await;
    }
    assert_eq!(verify_trail(&env).await.len(), 2);
    let decisions = wait_for_records(&env, &["--type", "decision"], 8).await;
    assert!(decisions.is_sorted_by_key(|record| record["time"].as_str()));
    wait_for_records(&env, &["--user", "user-1"], 16).await;
}
