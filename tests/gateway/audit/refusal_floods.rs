//! Refused calls cannot swell the trail, and none goes uncounted.

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: listed, effect: allow, tools: [read], when: { "args.ids[*]": { all: { lt: 5000 } }, args.kind: { eq: a } } }
  - { name: never, effect: deny, tools: [drop] }
"#;

#[tokio::test]
async fn a_callers_repeated_refusals_are_summed_with_exact_counts() {
    let (env, mut gateway) = serve(POLICY).await;
    let [looping, other] =
        ["looping", "other"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    for number in 0..500 {
        assert_eq!(
            looping.call_reason(&format!("invented-{number}")).await,
            "policy_denied"
        );
    }
    assert_eq!(
        [
            looping.call_reason("drop").await,
            other.call_reason("invented").await
        ],
        ["policy_denied"; 2]
    );
    stop_cleanly(&mut gateway).await;

    let recorded = search_trail(&env, &["--user", "looping", "--type", "decision"]).await;
    let summaries = search_trail(
        &env,
        &[
            "--user",
            "looping",
            "--type",
            "summary",
            "--reason",
            "policy_denied",
        ],
    )
    .await;
    let summed: u64 = summaries
        .iter()
        .map(|summary| summary["unrecorded"]["policy_denied"].as_u64().unwrap())
        .sum();
    assert!(recorded.len() < 150, "{} records", recorded.len());
    assert_eq!(recorded.len() as u64 + summed, 501);
    assert_has(
        &summaries[0],
        json!({ "server": "s", "client": "client-1" }),
    );
    wait_for_records(&env, &["--rule", "never"], 1).await;
    wait_for_records(&env, &["--user", "other"], 1).await;
    verify_trail(&env).await;
}

#[tokio::test]
async fn a_refused_calls_record_is_small_and_an_allowed_ones_is_whole() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let ids = Vec::from_iter(0..999);
    assert_eq!(
        agent
            .call("read", json!({ "ids": ids, "kind": "b" }))
            .await
            .reason(),
        "policy_denied"
    );
    let uris = Vec::from_iter(ids.iter().map(|id| format!("a://{id}")));
    agent
        .modern(
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": uris } }),
        )
        .fetch()
        .await;
    for record in wait_for_records(&env, &["--decision", "deny"], 2).await {
        assert!(
            record.to_string().len() < 1500 && record["values_seen"].as_u64() >= Some(999),
            "{record}"
        );
    }
    wait_for_records(&env, &["--arg", "kind=b"], 1).await;

    assert_eq!(
        agent
            .call("read", json!({ "ids": ids, "kind": "a" }))
            .await
            .reason(),
        "ok"
    );
    wait_for_records(&env, &["--arg", "ids=998"], 2).await;
}
