//! Why a call was refused, as `audit show` tells it.

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: treasury-pays, effect: allow, tools: [pay], when: { caller.roles: { contains: treasury } } }
  - { name: small-payments, effect: allow, tools: [pay], when: { args.amount: { lte: 100 } } }
"#;

#[tokio::test]
async fn the_operator_is_told_the_nearest_rules_and_the_caller_is_not() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({ "roles": [] }));
    let allowed = agent.call("pay", json!({ "amount": 5 })).await;
    assert_eq!(allowed.reason(), "ok");
    let refused = agent.call("pay", json!({ "amount": 987_654_321 })).await;
    assert_eq!(refused.reason(), "policy_denied");
    let told = format!("{refused:?}");
    assert!(!told.contains("treasury") && !told.contains("small-payments"));
    assert_eq!(agent.call_reason("unheard-of").await, "policy_denied");

    let records = wait_for_records(&env, &["--type", "decision"], 3).await;
    assert_eq!(records[0].get("nearest"), None);
    let show = async |index: usize| {
        let call_id = string_of(&records[index]["call_id"]);
        stdout_of(&env, &["audit", "show", &call_id]).await
    };
    let story = show(1).await;
    let reasons: Vec<_> = story
        .lines()
        .filter_map(|line| Some(line.strip_prefix("Why")?.trim()))
        .collect();
    assert_eq!(
        reasons,
        [
            "allow small-payments: `args.amount lte 100` is false",
            r#"allow treasury-pays: `caller.roles contains "treasury"` is false"#,
        ]
    );
    assert!(!env.trail_text().contains("987654321"));
    assert_says(
        &show(2).await,
        &["no allow rule covers this tool, prompt or resource"],
    );
}
