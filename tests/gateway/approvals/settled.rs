//! A settled request stays, with how its call ended.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    another_replica_shows_how_each_approved_call_ended,
    an_attempt_that_was_not_sent_is_not_the_ending_of_the_next,
    the_duplicate_warning_outlasts_the_request_that_ran,
);

const DECLINED: u32 = 20_001;
const BROKEN: u32 = 20_002;
const SLOW: u32 = 20_003;

async fn approved_payment(deployment: &Deployment, amount: u32) -> String {
    let id = pending_approval_id(pay(&deployment.default_agent(), amount).await);
    deployment.manager().approve(&id).await;
    id
}

async fn until_ended(viewer: &ConsoleUser, id: &str) -> Value {
    eventually("the call's ending", async || {
        let request = viewer.get(&format!("approvals/{id}")).await.json();
        request["ending"].is_object().then_some(request)
    })
    .await
}

async fn another_replica_shows_how_each_approved_call_ended(store: Store) {
    let mut env = TestEnv::new(&approval_policy(MANAGERS)).await;
    env.config["servers"]["s"]["timeout"] = json!("2s");
    env.upstream.respond_with_async(|received| async move {
        let call = received.json();
        match call["params"]["arguments"]["amount"]
            .as_u64()
            .map(|amount| amount as u32)
        {
            Some(DECLINED) => received.result(json!({ "content": [], "isError": true })),
            Some(BROKEN) => {
                let error = json!({ "code": -32603, "message": "no" });
                json_reply(
                    200,
                    json!({ "jsonrpc": "2.0", "id": call["id"], "error": error }),
                )
            }
            Some(SLOW) => {
                tokio::time::sleep(Duration::from_secs(60)).await;
                default_response(&received)
            }
            _ => default_response(&received),
        }
    });
    let deployment = Deployment::of(store, env).await;
    let replica = deployment.replica().await;
    let viewer = deployment.manager().at(&replica);
    for (amount, outcome) in [
        (20_000, "result"),
        (DECLINED, "tool_error"),
        (BROKEN, "error"),
        (SLOW, "timeout"),
    ] {
        let id = approved_payment(&deployment, amount).await;
        pay(&deployment.default_agent(), amount).await;
        // The repeat replaces the request that ran.
        let twin = pending_approval_id(pay(&deployment.default_agent(), amount).await);

        let request = until_ended(&viewer, &id).await;
        assert_eq!(request["ending"]["outcome"], outcome);
        assert_eq!(request["state"], "used");
        assert_eq!(request["votes"][0]["user"], "manager-1");
        assert_eq!(
            viewer.get(&format!("approvals/{twin}")).await.json()["repeats"],
            id
        );
        let printed = viewer.run(&deployment, &["approvals", "show", &id]).await;
        assert!(printed.stdout.contains(&format!("the outcome {outcome},")));
    }
    assert_eq!(viewer.list("approvals?all").await.len(), 8);
    let stranger = deployment.console_user("other", &[]);
    assert!(stranger.list("approvals?all").await.is_empty());
}

async fn an_attempt_that_was_not_sent_is_not_the_ending_of_the_next(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let manager = deployment.manager();
    let id = approved_payment(&deployment, 20_000).await;
    let clerk = deployment.default_agent();
    deployment
        .with_upstream_down(async || drop(pay(&clerk, 20_000).await))
        .await;
    let request = until_ended(&manager, &id).await;
    assert_eq!(request["state"], "approved");
    assert_eq!(request["ending"]["sent"], false);

    assert_eq!(pay(&clerk, 20_000).await.reason(), "ok");
    assert_eq!(
        until_ended(&manager, &id).await["ending"]["outcome"],
        "result"
    );
}

async fn the_duplicate_warning_outlasts_the_request_that_ran(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let manager = deployment.manager();
    let clerk = deployment.default_agent();
    let ran = approved_payment(&deployment, 20_000).await;
    assert_eq!(pay(&clerk, 20_000).await.reason(), "ok");

    deployment
        .set_policy(&approval_policy(&format!("{MANAGERS}, expires: 200ms")))
        .await;
    let unanswered = pending_approval_id(pay(&clerk, 20_000).await);
    eventually("the expiry", async || {
        let status = manager.get(&format!("approvals/{unanswered}")).await.status;
        (status == 404).then_some(())
    })
    .await;
    deployment.set_policy(&approval_policy(MANAGERS)).await;

    let third = pending_approval_id(pay(&clerk, 20_000).await);
    let request = manager.get(&format!("approvals/{third}")).await.json();
    assert_eq!(
        [&request["is_repeat"], &request["repeats"]],
        [&json!(true), &json!(ran)]
    );
    assert_eq!((manager.vote(&ran).await, deployment.sent()), (409, 1));
}
