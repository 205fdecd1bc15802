use serde_json::json;

use crate::support::*;

const LIVE: &str = "rules: [{ name: old, effect: allow, tools: [pay, work] }]";
const NEXT: &str = r#"
rules:
  - { name: new, effect: allow, tools: [pay, work, look] }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gt: 10 } } }
  - { name: held, effect: require_approval, tools: [work], approvers: { roles: [lead] } }
rate_limits: [{ name: never-counted, rate: 1/day }]
"#;

#[tokio::test]
async fn it_only_records_and_the_search_sums_up_what_would_change() {
    let mut env = TestEnv::new(LIVE).await;
    env.write("next.yaml", NEXT);
    env.config["servers"]["s"]["shadow_policy"] = json!("next.yaml");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    for amount in [5, 987_654_321_987_u64, 60] {
        assert_eq!(
            agent
                .call("pay", json!({ "amount": amount }))
                .await
                .reason(),
            "ok"
        );
    }
    assert_eq!(
        [
            agent.call_reason("work").await,
            agent.call_reason("look").await
        ],
        ["ok", "policy_denied"]
    );
    assert_eq!(env.upstream.received_requests().len(), 4);

    let denied = wait_for_records(&env, &["--decision", "deny"], 1).await;
    let digest = hex(sha256(NEXT));
    assert_eq!(
        denied[0]["shadow"],
        json!({ "policy": digest, "live": "policy_denied", "decision": "allow", "rule": "new" })
    );
    assert_eq!(
        std::fs::read_to_string(env.path(&format!("state/audit/policies/{digest}.yaml"))).unwrap(),
        NEXT
    );
    assert!(!env.trail_text().contains("987654321987"));

    let changes = search_trail(&env, &["--shadow"]).await;
    assert_eq!(
        strings_at(&json!(changes), "shadow"),
        ["policy_denied", "allow", "require_approval"]
    );
    assert_has(
        &changes[0],
        json!({ "calls": 2, "target": "pay", "live": "allow", "rule": "ceiling" }),
    );
    let story = stdout_of(
        &env,
        &["audit", "show", changes[0]["call_id"].as_str().unwrap()],
    )
    .await;
    assert_says(&story, &["Shadow", "decision=policy_denied rule=ceiling"]);
    let table = stdout_of(&env, &["audit", "search", "--shadow"]).await;
    assert_says(
        &table,
        &[
            "SHADOW'S RULE",
            "judged 5 calls, and would decide 4 of them differently",
        ],
    );
    let table = stdout_of(&env, &["audit", "search", "--shadow", "--tool", "work"]).await;
    assert_says(&table, &["judged 1 call, and would decide 1 of them"]);
}

#[tokio::test]
async fn a_broken_one_is_a_load_error() {
    let (mut env, gateway) = serve(LIVE).await;
    env.write("next.yaml", "rulez: []");
    env.config["servers"]["s"]["shadow_policy"] = json!("next.yaml");
    env.save();
    assert_says(&gateway.reload().await.unwrap_err(), &["next.yaml"]);
}
