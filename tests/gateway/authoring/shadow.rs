use serde_json::json;

use crate::audit::trail::*;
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
    let mut world = World::new(LIVE).await;
    world.write("next.yaml", NEXT);
    world.config["servers"]["s"]["shadow_policy"] = json!("next.yaml");
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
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
        [agent.tries("work").await, agent.tries("look").await],
        ["ok", "policy_denied"]
    );
    assert_eq!(world.upstream.seen().len(), 4);

    let denied = records(&world, &["--decision", "deny"], 1).await;
    let digest = hex(sha256(NEXT));
    assert_eq!(
        denied[0]["shadow"],
        json!({ "policy": digest, "live": "policy_denied", "decision": "allow", "rule": "new" })
    );
    assert_eq!(
        std::fs::read_to_string(world.path(&format!("state/audit/policies/{digest}.yaml")))
            .unwrap(),
        NEXT
    );
    assert!(!world.trail_text().contains("987654321987"));

    let changes = search(&world, &["--shadow"]).await;
    assert_eq!(
        each_text(&json!(changes), "shadow"),
        ["policy_denied", "allow", "require_approval"]
    );
    assert_has(
        &changes[0],
        json!({ "calls": 2, "target": "pay", "live": "allow", "rule": "ceiling" }),
    );
    let story = printed(
        &world,
        &["audit", "show", changes[0]["call_id"].as_str().unwrap()],
    )
    .await;
    assert_says(&story, &["Shadow", "decision=policy_denied rule=ceiling"]);
    let table = printed(&world, &["audit", "search", "--shadow"]).await;
    assert_says(
        &table,
        &[
            "SHADOW'S RULE",
            "judged 5 calls, and would decide 4 of them differently",
        ],
    );
    let table = printed(&world, &["audit", "search", "--shadow", "--tool", "work"]).await;
    assert_says(&table, &["judged 1 call, and would decide 1 of them"]);
}

#[tokio::test]
async fn a_broken_one_is_a_load_error() {
    let (mut world, gateway) = serve(LIVE).await;
    world.write("next.yaml", "rulez: []");
    world.config["servers"]["s"]["shadow_policy"] = json!("next.yaml");
    world.save();
    assert_says(&gateway.reload().await.unwrap_err(), &["next.yaml"]);
}
