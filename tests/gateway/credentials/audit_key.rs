//! `keys rotate --audit`, and verifying a trail that spans it.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_chains_of_running_and_stopped_replicas_verify_with_public_keys_alone() {
    let mut deployment = Deployment::start(Store::Sqlite, ALLOW_ALL).await;
    let mut stopped = deployment.replica().await;
    stop_cleanly(&mut stopped).await;
    let env = &deployment.env;
    let old = stdout_of(env, &["audit", "key"]).await;
    assert_eq!(deployment.default_agent().call_reason("t").await, "ok");

    stdout_of(env, &["keys", "rotate", "--audit"]).await;
    let both = stdout_of(env, &["audit", "key"]).await;
    let new = both.strip_prefix(&old).unwrap().trim();
    wait_for_records(env, &["--type", "key_rotated"], 1).await;
    assert_eq!(deployment.default_agent().call_reason("t").await, "ok");
    assert_says(
        &stdout_of(env, &["audit", "verify"]).await,
        &[
            "a new audit key signs from record",
            "has not signed this chain",
        ],
    );

    stop_cleanly(&mut deployment.replica().await).await;
    stop_cleanly(&mut deployment.gateway).await;
    for record in wait_for_records(env, &["--type", "key_rotated"], 2).await {
        assert_has(
            &record,
            json!({ "kind": "audit", "from": old.trim(), "to": new }),
        );
    }
    for report in verify_trail(env).await {
        assert_has(
            &report,
            json!({ "ends_under_old_key": false, "signed_late": [] }),
        );
        assert_eq!(report["key_changes"].as_array().unwrap().len(), 1);
    }

    std::fs::remove_file(env.path("state/keys.json")).unwrap();
    env.write("audit.pub", &both);
    let verify = ["audit", "verify", "--dir", "state/audit", "--public-key"];
    stdout_of(env, &[&verify[..], &["audit.pub"]].concat()).await;
    stdout_of(
        env,
        &[&verify[..], &[old.trim(), "--public-key", new]].concat(),
    )
    .await;
    let with_old_key = env.run(&[&verify[..], &[old.trim()]].concat()).await;
    assert_eq!(with_old_key.code, Some(1));
    assert_says(&with_old_key.stdout, &["an audit key that was not given"]);
}

#[tokio::test]
async fn a_trail_and_keys_of_the_first_release_go_on_after_a_rotation() {
    let env = env_with_old_trail().await;
    let head = string_of(&verify_trail(&env).await[0]["head"]);
    stdout_of(
        &env,
        &["keys", "rotate", "--audit", "--secret", "--after", "0s"],
    )
    .await;
    stop_cleanly(&mut env.start().await).await;
    let verified = stdout_of(&env, &["audit", "verify", "--head", &head]).await;
    assert_says(&verified, &["a new audit key signs from record"]);
}
