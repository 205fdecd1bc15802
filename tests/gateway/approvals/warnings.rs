//! What an approver is told before the vote.

use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    a_budget_a_block_or_a_changed_rule_is_announced_and_does_refuse,
    a_request_has_its_message_its_condition_and_names,
    long_numbers_are_shown_whole,
);

async fn shown(deployment: &Deployment, id: &str) -> Value {
    deployment
        .manager()
        .get(&format!("approvals/{id}"))
        .await
        .json()
}

async fn a_budget_a_block_or_a_changed_rule_is_announced_and_does_refuse(store: Store) {
    let policy = |more_rules: &str| format!("{}{more_rules}\n{DAILY}", approval_policy(MANAGERS));
    let deployment = Deployment::start(store, &policy("")).await;
    let clerk = deployment.agent(json!({ "department": "private-claim" }));
    let id = pending_approval_id(pay(&clerk, 295_000).await);
    let warnings = async || shown(&deployment, &id).await["warnings"].clone();
    assert_eq!(warnings().await, json!([]));
    assert!(!deployment.stored().await.contains("private-claim"));

    let deny = |department| {
        format!(
            "  - {{ name: freeze, effect: deny, tools: pay, when: {{ claims.department: {{ eq: {department} }} }} }}"
        )
    };
    deployment.set_policy(&policy(&deny("other"))).await;
    assert_eq!(warnings().await, json!([]));
    deployment.set_policy(&policy(&deny("private-claim"))).await;
    assert_eq!(
        warnings().await,
        json!(["The policy now refuses it, under the rule freeze."])
    );
    assert_eq!(pay(&clerk, 295_000).await.reason(), "policy_denied");

    let legal = "  - { name: legal, effect: require_approval, tools: pay, approvers: { roles: [counsel] } }";
    deployment.set_policy(&policy(legal)).await;
    assert!(
        string_of(&warnings().await[0]).starts_with("The rule legal now requires approval too")
    );

    deployment.set_policy(&policy("")).await;
    assert_eq!(pay(&clerk, 9_000).await.reason(), "ok");
    let over_budget = "It does not fit the budget daily, which has 291000 left.";
    assert_eq!(warnings().await, json!([over_budget]));
    assert_eq!(deployment.spent().await, ["9000"]);

    add_block(&deployment, "agent", "client-1").await;
    assert_eq!(
        warnings().await,
        json!(["Its agent or its user is blocked.", over_budget])
    );
    let printed = deployment
        .manager()
        .run(&deployment, &["approvals", "list"])
        .await;
    assert!(printed.stdout.contains(over_budget));
}

async fn a_request_has_its_message_its_condition_and_names(store: Store) {
    let policy = "
rules:
  - { name: all, effect: allow, tools: pay }
  - name: r-17
    effect: require_approval
    tools: pay
    when:
      any_of:
        - args.amount: { lt: 5 }
        - args.amount: { gt: 10000 }
    message: Large payments need a manager.
    approvers: { roles: [manager] }
";
    let deployment = Deployment::start(store, policy).await;
    let clerk = deployment.agent(json!({ "name": "Synthetic Clerk" }));
    let id = pending_approval_id(pay(&clerk, 20_000).await);
    let manager =
        json!({ "sub": "m", "roles": ["manager"], "preferred_username": "synthetic.manager" });
    deployment.console_user_with(manager).approve(&id).await;

    let request = shown(&deployment, &id).await;
    let reason = json!({
        "rule": "r-17",
        "message": "Large payments need a manager.",
        "conditions": ["args.amount gt 10000"],
    });
    assert_eq!(request["reasons"], json!([reason]));
    assert_eq!(request["user_name"], "Synthetic Clerk");
    assert_eq!(request["votes"][0]["name"], "synthetic.manager");
    let own = deployment
        .console_user("user-1", &[])
        .list("approvals?all")
        .await;
    assert_eq!(own[0]["reasons"][0]["conditions"], json!([]));
}

async fn long_numbers_are_shown_whole(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let arguments = r#"{"amount":2.5e5,"id":1234567890123456789012345,"tiny":0.0000000000000000000000012,"vast":1e300}"#;
    let id = pending_approval_id(pay_raw(&deployment.default_agent(), arguments).await);
    let request = shown(&deployment, &id).await;
    assert_eq!(request["arguments"], arguments.replace("2.5e5", "250000"));
}
