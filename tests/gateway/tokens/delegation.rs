use serde_json::json;

use super::doc_examples::example;
use crate::support::*;

#[tokio::test]
async fn a_sub_agent_gets_less_and_its_chain_is_recorded_and_passed_on() {
    let (env, gateway) = serve(example("Delegation")).await;
    for claims in [json!({}), json!({ "act": { "sub": "planner" } })] {
        assert_eq!(
            env.agent(&gateway, claims)
                .call_reason("issue_payment")
                .await,
            "ok"
        );
        assert_eq!(last_decision(&env).get("delegation"), None);
    }
    let chain =
        json!({ "sub": "searcher", "act": { "sub": "researcher", "act": { "sub": "planner" } } });
    let agent = env.agent(&gateway, json!({ "act": chain }));
    assert_eq!(
        agent.call("issue_payment", json!({})).await.refusal()["rule"],
        "sub-agents-do-not-pay"
    );
    assert_eq!(agent.call_reason("read_ledger").await, "ok");
    let record = last_decision(&env);
    assert_eq!(
        json!([record["agent"], record["delegation"]]),
        json!(["searcher", ["researcher", "planner"]])
    );
    assert_eq!(env.upstream.last().claims()["act"], chain);
}

#[tokio::test]
async fn a_rule_can_name_any_link_and_a_link_with_no_name_is_refused() {
    let policy = "rules:
  - { name: all, effect: allow, tools: [t] }
  - { name: untrusted, effect: deny, tools: [t], when: { caller.delegation: { contains: browser } } }";
    let (env, gateway) = serve(policy).await;
    for (earlier, expected) in [
        (json!({ "sub": "planner" }), "ok"),
        (
            json!({ "sub": "planner", "act": { "sub": "browser" } }),
            "policy_denied",
        ),
        (json!({ "client_id": "browser" }), "policy_denied"),
        (json!({ "iss": "somewhere" }), "bad_claims"),
        (json!("browser"), "bad_claims"),
    ] {
        let agent = env.agent(
            &gateway,
            json!({ "act": { "sub": "searcher", "act": earlier } }),
        );
        assert_eq!(auth_outcome(&env, &agent).await, expected, "{earlier}");
    }
}
