//! Rotation, retention, standard output, and folders that are shared or taken away.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::trail::*;
use crate::support::*;

async fn with_settings(settings: serde_json::Value) -> World {
    let mut world = World::new(ALLOW_ALL).await;
    world.config["audit"] = settings;
    world
}

/// Calls until the open file is full and another is begun, and returns how many calls that took.
async fn fill_a_file(world: &World, agent: &Agent) -> usize {
    let (open, mut count) = (files(world).pop(), 0);
    let one_more = async || {
        calls(agent, 1).await;
        count += 1;
        (files(world).pop() != open).then_some(count)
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
    let world = with_settings(json!({ "file_size": "4KiB" })).await;
    let mut count = 0;
    for _ in 0..2 {
        let mut gateway = world.start().await;
        count += fill_a_file(&world, &world.agent(&gateway, json!({}))).await;
        stop(&mut gateway).await;
        files(&world).iter().for_each(|file| make_old(file));
    }
    let all = search(&world, &[]).await;
    assert!(
        all.iter()
            .zip(1..)
            .all(|(record, number)| record["seq"] == number)
    );
    assert!(files(&world).len() >= 4);
    assert!(
        files(&world)
            .iter()
            .all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
    records(&world, &["--tool", "work"], 2 * count).await;
    assert_has(
        &verified(&world).await[0],
        json!({ "first": 1, "last": all.len(), "signed_through": all.len(), "signed_late": [] }),
    );
}

#[tokio::test]
async fn retention_removes_only_old_files_and_the_rest_still_verifies() {
    let world = with_settings(json!({ "file_size": "4KiB", "retention": "30d" })).await;
    let mut gateway = world.start().await;
    for _ in 0..2 {
        fill_a_file(&world, &world.agent(&gateway, json!({}))).await;
    }
    let before = files(&world);
    make_old(&before[0]);
    eventually("the removal", async || (!before[0].exists()).then_some(())).await;
    stop(&mut gateway).await;
    assert!(before[1..].iter().all(|file| file.exists()));
    let through = records(&world, &["--type", "retention"], 1).await[0]["through"]
        .as_u64()
        .unwrap();
    assert_eq!(verified(&world).await[0]["first"], through + 1);
    assert_says(
        &printed(&world, &["audit", "verify"]).await,
        &["removed by the retention setting"],
    );

    // The start record went with the first file, and the decisions still name their policy.
    let policy = format!("state/audit/policies/{}.yaml", hex(sha256(ALLOW_ALL)));
    world.write(&policy, PAYMENTS);
    assert_eq!(world.run(&["audit", "verify"]).await.code, Some(1));
    world.write(&policy, ALLOW_ALL);
    std::fs::remove_file(&before[1]).unwrap();
    assert_eq!(world.run(&["audit", "verify"]).await.code, Some(1));
}

#[tokio::test]
async fn a_file_size_too_small_to_hold_calls_is_an_error() {
    let world = with_settings(json!({ "file_size": "64" })).await;
    world.save();
    let ran = world.run(&["check"]).await;
    assert_eq!(ran.code, Some(1));
    assert_says(&(ran.stdout + &ran.stderr), &["4KiB"]);
}

#[tokio::test]
async fn standard_output_gets_the_same_lines_only_when_asked() {
    for is_asked in [true, false] {
        let world = with_settings(json!({ "stdout": is_asked })).await;
        world.save();
        let mut command = world.command(&["run"]);
        command.stdout(std::fs::File::create(world.path("shipped")).unwrap());
        let mut gateway = Process::start(command).await;
        calls(&world.agent(&gateway, json!({})), 3).await;
        stop(&mut gateway).await;
        let expected = if is_asked {
            stored(&world)
        } else {
            String::new()
        };
        assert_eq!(
            std::fs::read_to_string(world.path("shipped")).unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn a_shipper_that_reads_nothing_stalls_no_call() {
    let world = with_settings(json!({ "stdout": true })).await;
    world.save();
    let mut command = world.command(&["run"]);
    command.stdout(std::process::Stdio::piped());
    let mut gateway = Process::start(command).await;
    // Several times what a pipe holds.
    calls(
        &world.agent(&gateway, json!({ "sub": "u".repeat(8000) })),
        40,
    )
    .await;
    stop(&mut gateway).await;
    records(&world, &["--tool", "work"], 80).await;
}

#[tokio::test]
async fn a_folder_that_is_deleted_or_moved_is_made_again_and_the_gap_shows() {
    for is_deleted in [true, false] {
        let (world, gateway) = serve(ALLOW_ALL).await;
        let agent = world.agent(&gateway, json!({}));
        calls(&agent, 1).await;
        std::fs::rename(world.path("state/audit"), world.path("moved")).unwrap();
        if is_deleted {
            std::fs::remove_dir_all(world.path("moved")).unwrap();
        }
        gateway.wait_for_log("by another program").await;
        assert_eq!(agent.call("after", json!({})).await.reason(), "ok");
        records(&world, &["--tool", "after"], 2).await;
        assert!(
            world
                .path(&format!(
                    "state/audit/policies/{}.yaml",
                    hex(sha256(ALLOW_ALL))
                ))
                .exists()
        );

        let _replica = world.start().await;
        let ran = world.run(&["audit", "verify"]).await;
        assert_eq!(ran.code, Some(1));
        assert_says(
            &ran.stdout,
            &["BROKEN at record 1", "removed", ": ok, records 1 to"],
        );
    }
}

#[tokio::test]
async fn replicas_on_one_folder_each_have_a_chain_and_a_search_merges_them() {
    let world = World::new(ALLOW_ALL).await;
    for _ in 0..2 {
        let (mut one, mut other) = (world.start().await, world.start().await);
        for gateway in [&one, &other, &one, &other] {
            calls(&world.agent(gateway, json!({})), 1).await;
        }
        stop(&mut one).await;
        stop(&mut other).await;
    }
    assert_eq!(verified(&world).await.len(), 2);
    let decisions = records(&world, &["--type", "decision"], 8).await;
    assert!(decisions.is_sorted_by_key(|record| record["time"].as_str()));
    records(&world, &["--user", "user-1"], 16).await;
}
