//! Approval by the call's own user, and by someone who shares a claim with the caller.

use serde_json::{Value, json};

use crate::support::*;

const SELF: &str = "approvers: { self: true }";
const LEAD: &str = "approvers: { roles: [lead], same: claims.team }";

on_both_stores!(
    only_the_user_reads_and_approves_their_own_call,
    only_a_lead_of_the_same_team_reads_and_approves,
);

async fn only_the_user_reads_and_approves_their_own_call(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(SELF)).await;
    let agent = deployment.default_agent();
    let id = pending_approval_id(pay(&agent, 20_000).await);
    let path = format!("approvals/{id}");

    let colleague = deployment.manager();
    assert_eq!(colleague.get(&path).await.status, 403);
    assert!(colleague.list("approvals").await.is_empty());
    assert_eq!(colleague.vote(&id).await, 403);
    let admin = deployment.admin();
    assert_eq!(admin.get(&path).await.json()["arguments"], Value::Null);
    assert_eq!(admin.vote(&id).await, 403);

    let user = deployment.console_user("user-1", &[]);
    assert_has(
        &user.get(&path).await.json(),
        json!({ "arguments": r#"{"amount":20000}"#, "waits_for": "the user that the call is made for" }),
    );
    user.approve(&id).await;
    assert_eq!(pay(&agent, 20_000).await.reason(), "ok");
    assert_eq!(pay(&agent, 20_000).await.reason(), "approval_pending");
    assert_eq!(deployment.sent(), 1);
}

#[tokio::test]
async fn no_token_that_the_agent_can_get_approves_for_its_user() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(SELF)).await;
    let agent = deployment.agent(json!({ "act": { "sub": "bot" } }));
    let id = pending_approval_id(pay(&agent, 20_000).await);
    for (claims, status) in [
        (json!({ "aud": format!("{PUBLIC_URL}/s/mcp") }), 401),
        (json!({ "act": { "sub": "bot" } }), 403),
        (json!({ "client_id": "client-1" }), 403),
        (json!({ "client_id": "bot" }), 403),
    ] {
        let holder = deployment.console_user_with(merged(json!({ "sub": "user-1" }), &claims));
        assert_eq!(holder.vote(&id).await, status, "{claims}");
    }
    assert_eq!(pending_approval_id(pay(&agent, 20_000).await), id);
}

#[tokio::test]
async fn a_user_of_an_issuer_that_the_console_does_not_know_is_refused_at_once() {
    let mut env = TestEnv::new(&approval_policy(SELF)).await;
    let other = Issuer::start().await;
    env.config["issuers"] = json!([{ "issuer": env.issuer.url() }, { "issuer": other.url() }]);
    env.config["servers"]["s"]["issuers"] = json!([env.issuer.url()]);
    env.config["console"] = json!({ "issuer": other.url() });
    let deployment = Deployment::of(Store::Sqlite, env).await;
    assert_has(
        &pay(&deployment.default_agent(), 20_000).await.refusal(),
        json!({ "reason": "policy_denied", "rule": "large" }),
    );
    let checked = deployment.env.run(&["check"]).await;
    assert_says(&checked.stderr, &["warning", "`large`", "cannot sign in"]);
}

fn lead(deployment: &Deployment, team: Value) -> ConsoleUser {
    deployment.console_user_with(json!({ "sub": "lead-1", "roles": ["lead"], "team": team }))
}

async fn only_a_lead_of_the_same_team_reads_and_approves(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(LEAD)).await;
    let agent = deployment.agent(json!({ "team": "team-blue" }));
    let id = pending_approval_id(pay(&agent, 20_000).await);
    for stranger in [
        lead(&deployment, json!("team-red")),
        lead(&deployment, json!("Team-Blue")),
        lead(&deployment, json!(["team-blue"])),
        lead(&deployment, Value::Null),
        deployment.console_user_with(json!({ "sub": "peer-1", "team": "team-blue" })),
    ] {
        assert_eq!(stranger.get(&format!("approvals/{id}")).await.status, 403);
        assert_eq!(stranger.vote(&id).await, 403);
    }
    lead(&deployment, json!("team-blue")).approve(&id).await;
    assert!(!deployment.stored().await.contains("team-blue"));
    assert_eq!(pay(&agent, 20_000).await.reason(), "ok");
}

#[tokio::test]
async fn a_caller_whose_claim_is_missing_or_odd_is_refused() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(LEAD)).await;
    for team in [
        Value::Null,
        json!(""),
        json!(" "),
        json!(true),
        json!(["a"]),
        json!({}),
    ] {
        let agent = deployment.agent(json!({ "team": team }));
        assert_has(
            &pay(&agent, 20_000).await.refusal(),
            json!({ "reason": "policy_denied", "rule": "large" }),
        );
        assert_eq!(pay(&agent, 1).await.reason(), "ok");
    }
    assert!(deployment.admin().list("approvals").await.is_empty());
}

#[tokio::test]
async fn an_approval_does_not_follow_its_caller_into_another_team() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(LEAD)).await;
    let id = pending_approval_id(pay(&deployment.agent(json!({ "team": 7 })), 20_000).await);
    assert_eq!(lead(&deployment, json!("7")).vote(&id).await, 403);
    lead(&deployment, json!(7)).approve(&id).await;
    let moved = deployment.agent(json!({ "team": 8 }));
    assert_ne!(pending_approval_id(pay(&moved, 20_000).await), id);
}

#[tokio::test]
async fn a_held_call_says_who_has_yet_to_approve_and_when_to_repeat_it() {
    let own = format!("  - {{ name: own, effect: require_approval, tools: pay, {SELF} }}");
    let deployment = Deployment::start(Store::Sqlite, &(approval_policy(LEAD) + &own)).await;
    let agent = deployment.agent(json!({ "team": "a" }));
    let leads = "by a person with the role `lead` whose `claims.team` is the caller's";
    let user = "by the user that the call is made for";
    let held = pay(&agent, 20_000).await;
    assert_says(
        &held.refusal_text(),
        &[leads, user, "in 5 seconds", "expires at 20"],
    );

    let id = pending_approval_id(held);
    deployment.console_user("user-1", &[]).approve(&id).await;
    let text = pay(&agent, 20_000).await.refusal_text();
    assert!(text.contains(leads) && !text.contains(user), "{text}");

    let explain = ["explain", "--tool", "pay", "--arg", "amount=20000"];
    let explained = deployment.env.run(&explain).await.stdout;
    assert_says(&explained, &[&user[3..], "needs `claims.team`"]);
    let grants = deployment.env.run(&["check", "--grants"]).await.stdout;
    assert_says(&grants, &[leads, user]);
}
