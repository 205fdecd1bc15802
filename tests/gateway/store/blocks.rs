use std::convert::Infallible;

use axum::body::Body;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

on_both_stores!(
    a_name_that_nobody_has_is_blocked_with_a_warning,
    a_block_reaches_every_replica_and_survives_a_crash,
    a_block_ends_open_streams,
    a_block_ends_a_stream_that_never_pauses,
    a_blocked_approver_cannot_decide,
);

const PROGRESS: &str = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n\n";

async fn a_block_reaches_every_replica_and_survives_a_crash(store: Store) {
    let mut deployment = Deployment::start(store, ALLOW_ALL).await;
    let replica = deployment.replica().await;
    add_block(&deployment, "user", "user-1").await;
    add_block(&deployment, "agent", "bot").await;
    for (claims, reason) in [
        (json!({ "client_id": "any" }), "policy_denied"),
        (
            json!({ "sub": "user-2", "act": { "sub": "bot" } }),
            "policy_denied",
        ),
        (
            json!({ "sub": "user-2", "client_id": "bot", "act": { "sub": "other" } }),
            "policy_denied",
        ),
        (json!({ "sub": "bot", "client_id": "user-1" }), "ok"),
    ] {
        assert_eq!(
            pay(&deployment.agent(claims.clone()), 1).await.reason(),
            reason,
            "{claims}"
        );
        until_paid_call_reason(&deployment.env.agent(&replica, claims), "pay", reason).await;
    }
    deployment.crash().await;
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.refusal()["rule"],
        "blocked"
    );
    deployment
        .admin()
        .post("blocks/remove", json!({ "kind": "user", "name": "user-1" }))
        .await;
    until_paid_call_reason(&deployment.env.agent(&replica, json!({})), "pay", "ok").await;
}

async fn a_block_ends_open_streams(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    let replica = deployment.replica().await;
    let clerk = deployment.env.agent(&replica, json!({}));
    let other = deployment.env.agent(&replica, json!({ "sub": "user-2" }));
    let open = async |request: reqwest::RequestBuilder| {
        let server = deployment.env.upstream.stream_next();
        server.send(PROGRESS.into()).unwrap();
        let mut stream = request.stream().await;
        stream.until("progress").await;
        (server, stream)
    };
    let call = open(clerk.modern("tools/call", json!({ "name": "slow" }))).await;
    let listening = open(clerk.bare(Method::GET)).await;
    let mut spared = open(other.bare(Method::GET)).await;

    add_block(&deployment, "user", "user-1").await;
    assert!(call.1.rest().await.contains("policy_denied"));
    listening.1.rest().await;
    tokio::join!(call.0.closed(), listening.0.closed());
    spared
        .0
        .send(PROGRESS.replace("progress", "message"))
        .unwrap();
    spared.1.until("message").await;
}

async fn a_block_ends_a_stream_that_never_pauses(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    deployment.env.upstream.respond_with(|_| {
        let events = futures_util::stream::repeat(Ok::<_, Infallible>(PROGRESS.repeat(1000)));
        reply(200, "text/event-stream", Body::from_stream(events))
    });
    let stream = deployment
        .default_agent()
        .modern("tools/call", json!({ "name": "chatty" }))
        .stream()
        .await;
    add_block(&deployment, "user", "user-1").await;
    assert!(stream.rest().await.contains("policy_denied"));
}

async fn a_blocked_approver_cannot_decide(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    add_block(&deployment, "user", "manager-1").await;
    assert_eq!(deployment.manager().vote(&id).await, 403);
    add_block(&deployment, "user", "admin-1").await;
    assert_eq!(
        deployment
            .admin()
            .post(
                "blocks/remove",
                json!({ "kind": "user", "name": "admin-1" })
            )
            .await
            .status,
        200
    );
}

async fn a_name_that_nobody_has_is_blocked_with_a_warning(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    make_calls(&deployment.default_agent(), 1).await;
    let block = async |option, name| {
        let admin = deployment.admin();
        admin.run(&deployment, &["block", option, name]).await
    };
    let mistyped = block("--agent", "cleint-1").await;
    assert!(mistyped.code == Some(0) && mistyped.stderr.contains("check its spelling"));
    assert!(block("--agent", "user-1").await.stderr.contains("--user"));
    assert_eq!(block("--agent", "client-1").await.stderr, "");
    assert_eq!(block("--user", "user-1").await.stderr, "");
}
