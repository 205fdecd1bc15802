//! Seeing held calls, and voting on them.

use mcp_pep_audit::record::Record;
use serde_json::json;

use crate::support::{ADMIN, AUDITOR, MANAGER, OUTSIDER, REQUESTER, TestEnv, User};

const ARGUMENTS: &str = r#"{"amount":250000}"#;

#[tokio::test]
async fn only_approvers_and_the_requester_see_the_arguments() {
    let env = TestEnv::new().await;
    let path = env.hold_call(ARGUMENTS).await;
    for user in [MANAGER, REQUESTER] {
        assert_eq!(env.get(user, &path).await.json()["arguments"], ARGUMENTS);
    }
    for user in [ADMIN, AUDITOR] {
        env.get(user, &path)
            .await
            .assert_has(200, r#""arguments":null"#);
    }
    assert_eq!(env.get(OUTSIDER, &path).await.status, 403);
    assert_eq!(env.get(OUTSIDER, "/approvals").await.json(), json!([]));
}

#[tokio::test]
async fn a_vote_settles_the_request_and_is_recorded() {
    let env = TestEnv::new().await;
    let path = env.hold_call(ARGUMENTS).await;
    let approve = format!("{path}/approve");
    let reply = env
        .post(MANAGER, &approve, json!({ "reason": "checked" }))
        .await;
    reply.assert_has(200, r#""state":"approved""#);
    reply.assert_has(200, r#""arguments":null"#);
    env.post(MANAGER, &approve, json!({}))
        .await
        .assert_has(409, "already settled");
    assert_eq!(env.get(MANAGER, "/approvals").await.json(), json!([]));
    env.get(MANAGER, "/approvals?all")
        .await
        .assert_has(200, "abc-1");

    let records = env.records().await;
    let [Record::ActBegun(begun), Record::Approval(vote)] = records.as_slice() else {
        panic!("{records:?}");
    };
    assert_eq!(begun.act_id, vote.act_id);
    assert_eq!(vote.user, MANAGER.0);
    assert_eq!(vote.why, "checked");
    assert_eq!(vote.vote.as_deref(), Some("approve"));
    assert_eq!(vote.asked_in.as_deref(), Some("call-1"));
}

#[tokio::test]
async fn neither_an_admin_nor_the_requester_can_vote() {
    let env = TestEnv::new().await;
    let approve = env.hold_call(ARGUMENTS).await + "/approve";
    env.post(ADMIN, &approve, json!({}))
        .await
        .assert_has(403, "not one of this request's approvers");
    let requester_as_manager = User(REQUESTER.0, MANAGER.1);
    env.post(requester_as_manager, &approve, json!({}))
        .await
        .assert_has(403, "someone else must decide");
    assert_eq!(env.records().await, []);
}

#[tokio::test]
async fn a_form_rejects_with_its_reason_on_one_line() {
    let env = TestEnv::new().await;
    let path = env.hold_call(ARGUMENTS).await;
    let session = env.session(MANAGER).await;
    let reply = env
        .submit(&session, &format!("{path}/reject"), "reason=too%0A++much")
        .await;
    assert_eq!(
        reply.headers["location"],
        "https://gateway.test/console/approvals/abc-1"
    );
    let request = env.get(MANAGER, &path).await.json();
    assert_eq!(request["state"], "rejected");
    assert_eq!(request["votes"][0]["reason"], "too much");
}

#[tokio::test]
async fn long_arguments_are_shown_only_with_their_own_request() {
    let env = TestEnv::new().await;
    let arguments = json!({ "note": "x".repeat(2000) }).to_string();
    let path = env.hold_call(&arguments).await;
    let listed = env.get(MANAGER, "/approvals").await.json();
    assert_eq!(listed[0]["arguments"], json!(null));
    assert_eq!(listed[0]["arguments_size"], arguments.len());
    assert!(!env.page(MANAGER, "").await.text.contains(">Approve<"));
    env.page(MANAGER, &path).await.assert_has(200, ">Approve<");
}
