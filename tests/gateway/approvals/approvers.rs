//! Who may decide, and what is recorded of it.

use serde_json::json;

use crate::support::*;

on_both_stores!(
    count_needs_that_many_named_people,
    every_rule_must_be_satisfied,
    nobody_approves_their_own_call_unless_the_rule_says_so,
    an_agents_token_never_approves,
    a_replica_with_other_keys_cannot_approve_unseen,
    the_trail_says_who_decided_when_and_why,
);

async fn count_needs_that_many_named_people(store: Store) {
    let deployment = Deployment::start(
        store,
        &approval_policy("approvers: { roles: [manager], users: [owner-1], count: 2 }"),
    )
    .await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    for stranger in [
        deployment.console_user("other", &["clerk"]),
        deployment.console_user("manager", &["owner-1"]),
        deployment.admin(),
    ] {
        assert_eq!(stranger.vote(&id).await, 403);
    }
    deployment.manager().approve(&id).await;
    assert_eq!(deployment.manager().vote(&id).await, 409);
    assert_eq!(
        pending_approval_id(pay(&deployment.default_agent(), 20_000).await),
        id
    );
    deployment.console_user("owner-1", &[]).approve(&id).await;
    assert_eq!(
        pay(&deployment.default_agent(), 20_000).await.reason(),
        "ok"
    );
}

async fn every_rule_must_be_satisfied(store: Store) {
    let legal = "  - { name: legal, effect: require_approval, tools: pay, approvers: { roles: [counsel] } }";
    let deployment = Deployment::start(store, &(approval_policy(MANAGERS) + legal)).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    deployment.manager().approve(&id).await;
    deployment
        .console_user("manager-2", &["manager"])
        .approve(&id)
        .await;
    assert_eq!(
        pending_approval_id(pay(&deployment.default_agent(), 20_000).await),
        id
    );
    deployment
        .console_user("counsel-1", &["counsel"])
        .approve(&id)
        .await;
    assert_eq!(
        pay(&deployment.default_agent(), 20_000).await.reason(),
        "ok"
    );
}

async fn nobody_approves_their_own_call_unless_the_rule_says_so(store: Store) {
    let deployment = Deployment::start(
        store,
        &approval_policy("approvers: { roles: [manager], users: [user-1] }"),
    )
    .await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    let requester = deployment.console_user("user-1", &["manager"]);
    assert_eq!(requester.vote(&id).await, 403);
    deployment
        .set_policy(&approval_policy(
            "approvers: { roles: [manager], allow_self: true }",
        ))
        .await;
    requester.approve(&id).await;
    assert_eq!(
        pay(&deployment.default_agent(), 20_000).await.reason(),
        "ok"
    );
}

async fn an_agents_token_never_approves(store: Store) {
    let deployment = Deployment::start(
        store,
        &approval_policy("approvers: { roles: [manager], allow_self: true }"),
    )
    .await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    let server = format!("{PUBLIC_URL}/s/mcp");
    let console = format!("{PUBLIC_URL}/console");
    for (claims, status) in [
        (json!({ "act": { "sub": "bot" } }), 403),
        (json!({ "act": { "sub": "terminal" } }), 403),
        (json!({ "aud": server }), 401),
        (json!({ "aud": [server, console] }), 403),
    ] {
        let agent = deployment.console_user_with(merged(
            json!({ "roles": ["manager", "mcp-pep-admin"] }),
            &claims,
        ));
        assert_eq!(agent.vote(&id).await, status, "{claims}");
    }
    assert_eq!(
        pending_approval_id(pay(&deployment.default_agent(), 20_000).await),
        id
    );
}

async fn a_replica_with_other_keys_cannot_approve_unseen(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let stray = deployment
        .replica_with(json!({ "keys_file": "other-keys.json" }))
        .await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    let response = deployment
        .manager()
        .at(&stray)
        .post(&format!("approvals/{id}/approve"), json!({}))
        .await;
    assert!(
        response.status == 409 && response.body.contains("keys_file"),
        "{response:?}"
    );
}

async fn the_trail_says_who_decided_when_and_why(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    for (amount, vote, decision, verb) in [
        (20_001, "approve", "allow", "approved"),
        (20_002, "reject", "approval_rejected", "rejected"),
    ] {
        let asked = pay(&deployment.default_agent(), amount).await;
        let call_id = asked.refusal()["call_id"].clone();
        let id = pending_approval_id(asked);
        deployment
            .manager()
            .post(
                &format!("approvals/{id}/{vote}"),
                json!({ "reason": "Checked." }),
            )
            .await;
        pay(&deployment.default_agent(), amount).await;

        let record = deployment
            .records(&["--type", "approval"])
            .await
            .pop()
            .unwrap();
        let expected = json!({ "user": "manager-1", "why": "Checked.", "vote": vote, "approval_id": id, "asked_in": call_id });
        assert_eq!(merged(record.clone(), &expected), record);
        let call = deployment
            .records(&["--type", "decision", "--decision", decision])
            .await
            .pop()
            .unwrap();
        let vote = &call["approval"]["votes"][0];
        assert_eq!(
            [&call["approval"]["id"], &vote["user"], &vote["reason"]],
            [&id, "manager-1", "Checked."]
        );
        let time = string_of(&vote["time"]);
        time.parse::<jiff::Timestamp>().unwrap();

        let show = ["audit", "show", call["call_id"].as_str().unwrap()];
        let shown = stdout_of(&deployment.env, &show).await;
        let issuer = string_of(&vote["issuer"]);
        let line = format!("Vote          {verb} at {time} by manager-1 ({issuer}): Checked.\n");
        assert_says(&shown, &[&format!("Approval      id={id} rules="), &line]);
        assert!(!shown.contains("votes="), "{shown}");
    }
    assert_eq!(deployment.env.run(&["audit", "verify"]).await.code, Some(0));
}
