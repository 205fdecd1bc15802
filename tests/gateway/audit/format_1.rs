//! A trail and a keys file that version 0.1.0 wrote. Every later version must still read them.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn an_old_trail_verifies_is_searched_and_goes_on() {
    let env = env_with_old_trail().await;
    assert_has(
        &verify_trail(&env).await[0],
        json!({ "first": 1, "last": env.trail_text().lines().count() }),
    );
    let head = verify_trail(&env).await[0]["head"]
        .as_str()
        .unwrap()
        .to_owned();
    let read = wait_for_records(
        &env,
        &["--arg", "patient_id=p-001", "--method", "resources/read"],
        2,
    )
    .await;
    assert_says(
        &stdout_of(
            &env,
            &["audit", "show", read[0]["call_id"].as_str().unwrap()],
        )
        .await,
        &["read-own-labs", "result"],
    );

    let mut gateway = env.start().await;
    make_calls(&env.agent(&gateway, json!({})), 1).await;
    stop_cleanly(&mut gateway).await;
    assert_eq!(verify_trail(&env).await.len(), 1);
    stdout_of(&env, &["audit", "verify", "--head", &head]).await;
}

/// Follows docs/audit.md, over the old records and those that this version adds.
#[tokio::test]
async fn a_third_party_can_verify_from_the_manual() {
    let env = env_with_old_trail().await;
    stop_cleanly(&mut env.start().await).await;
    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text.trim()).unwrap();
    let key = UnparsedPublicKey::new(&ED25519, decode(&stdout_of(&env, &["audit", "key"]).await));
    let mut previous = String::new();
    let mut signed = 0;
    for line in env.trail_text().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| record[key].as_str().unwrap();
        if text("type") == "checkpoint" {
            let message = format!(
                "mcp-pep audit 1\n{}\n{}\n{}\n{previous}",
                text("chain"),
                record["seq"],
                text("time")
            );
            key.verify(message.as_bytes(), &decode(text("signature")))
                .unwrap();
            signed += 1;
        }
        previous = base64url(sha256(
            &(previous + line.rsplit_once(",\"hash\":").unwrap().0),
        ));
        assert_eq!(previous, text("hash"));
    }
    assert!(signed >= 4);
}
