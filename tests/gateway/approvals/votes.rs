//! Who is still needed, whose votes count, and taking a vote back.

use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    a_blocked_voters_approval_does_not_count,
    a_vote_can_be_withdrawn_until_the_call_is_sent,
    a_request_says_who_is_still_needed,
    a_long_reason_is_kept_whole,
);

const TWO_MANAGERS: &str = "approvers: { roles: [manager], count: 2 }";

async fn shown_to(viewer: &ConsoleUser, id: &str) -> Value {
    viewer.get(&format!("approvals/{id}")).await.json()
}

async fn withdraw(voter: &ConsoleUser, id: &str) -> TestResponse {
    let reason = json!({ "reason": "Too hasty." });
    voter
        .post(&format!("approvals/{id}/withdraw"), reason)
        .await
}

async fn a_blocked_voters_approval_does_not_count(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(TWO_MANAGERS)).await;
    let clerk = deployment.default_agent();
    let [second, third] =
        ["manager-2", "manager-3"].map(|user| deployment.console_user(user, &["manager"]));
    let id = pending_approval_id(pay(&clerk, 20_000).await);
    deployment.manager().approve(&id).await;
    add_block(&deployment, "user", "manager-1").await;
    second.approve(&id).await;
    let request = shown_to(&second, &id).await;
    assert_eq!(request["votes"][0]["not_counted"], "they are blocked");
    assert_eq!(request["lacking"], 1);
    assert_eq!(pending_approval_id(pay(&clerk, 20_000).await), id);

    // A blocked admin still gets into the console.
    let blocked_admin = deployment.console_user("admin-2", &["manager", "mcp-pep-admin"]);
    add_block(&deployment, "user", "admin-2").await;
    assert_eq!(blocked_admin.vote(&id).await, 403);

    third.approve(&id).await;
    add_block(&deployment, "user", "manager-3").await;
    assert_eq!(shown_to(&second, &id).await["has_enough_approvals"], false);
    assert_ne!(pending_approval_id(pay(&clerk, 20_000).await), id);
    assert_eq!(deployment.sent(), 0);
}

async fn a_vote_can_be_withdrawn_until_the_call_is_sent(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(TWO_MANAGERS)).await;
    let clerk = deployment.default_agent();
    let first = deployment.manager();
    let second = deployment.console_user("manager-2", &["manager"]);
    let id = pending_approval_id(pay(&clerk, 20_000).await);
    first.approve(&id).await;
    assert_eq!(withdraw(&second, &id).await.status, 409);
    assert_eq!(withdraw(&first, &id).await.json()["lacking"], 2);
    let record = deployment
        .records(&["--type", "approval"])
        .await
        .pop()
        .unwrap();
    assert_eq!(
        [&record["vote"], &record["user"], &record["why"]],
        ["withdraw", "manager-1", "Too hasty."]
    );

    second.approve(&id).await;
    first.approve(&id).await;
    let printed = second
        .run(&deployment, &["approvals", "withdraw", &id])
        .await;
    assert!(printed.stdout.contains("withdrawn"), "{}", printed.stdout);
    let rejected = pending_approval_id(pay(&clerk, 20_000).await);
    assert_ne!(rejected, id);
    assert_eq!(shown_to(&first, &id).await["state"], "withdrawn");

    first
        .post(&format!("approvals/{rejected}/reject"), json!({}))
        .await;
    assert_eq!(pay(&clerk, 20_000).await.reason(), "approval_rejected");
    assert_eq!(withdraw(&first, &rejected).await.status, 200);
    let last = pending_approval_id(pay(&clerk, 20_000).await);

    first.approve(&last).await;
    second.approve(&last).await;
    assert_eq!(
        (
            deployment.sent(),
            pay(&clerk, 20_000).await.reason().as_str()
        ),
        (0, "ok")
    );
    let too_late = withdraw(&first, &last).await;
    assert!(
        too_late.status == 409 && too_late.body.contains("has been sent"),
        "{too_late:?}"
    );
}

async fn a_request_says_who_is_still_needed(store: Store) {
    let legal = "  - { name: legal, effect: require_approval, tools: pay, approvers: { roles: [counsel] } }";
    let deployment = Deployment::start(store, &(approval_policy(TWO_MANAGERS) + legal)).await;
    let second = deployment.console_user("manager-2", &["manager"]);
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    deployment.manager().approve(&id).await;
    let request = shown_to(&second, &id).await;
    assert_eq!(
        request["waits_for"],
        "1 more person with the role `manager`, and by a person with the role `counsel`"
    );
    assert_eq!(request["needs_you"], true);

    deployment
        .set_policy(&(approval_policy(MANAGERS) + legal))
        .await;
    let request = shown_to(&second, &id).await;
    assert_eq!(request["waits_for"], "a person with the role `counsel`");
    assert_eq!(request["needs_you"], false);
}

async fn a_long_reason_is_kept_whole(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let clerk = deployment.default_agent();
    let reject = format!(
        "approvals/{}/reject",
        pending_approval_id(pay(&clerk, 20_000).await)
    );
    let manager = deployment.manager();
    let refused = manager
        .post(&reject, json!({ "reason": "理".repeat(1001) }))
        .await;
    assert!(refused.status == 400 && refused.body.contains("this one has 1001"));

    let reason = "理".repeat(1000);
    let request = manager
        .post(&reject, json!({ "reason": reason }))
        .await
        .json();
    assert_eq!(request["votes"][0]["reason"], reason);
    assert!(pay(&clerk, 20_000).await.body.contains(&reason));
    assert_eq!(
        deployment.records(&["--type", "approval"]).await[0]["why"],
        reason
    );
}
