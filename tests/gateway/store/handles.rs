//! Values in results, and tasks, belong to whoever got them.

use mcp_pep_upstream_demo::{DemoServer, Domain, Trust};
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::*;

on_both_stores!(
    a_report_on_the_demo_server_is_its_starters_alone,
    a_handle_is_found_in_any_form_of_answer,
    an_error_issues_no_handle,
    a_handle_expires,
    every_replica_lists_a_callers_own_tasks,
);

async fn a_report_on_the_demo_server_is_its_starters_alone(store: Store) {
    let mut env = TestEnv::new(&allow_all_with(REPORTS)).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let audience = DemoServer::url_for(&listener).unwrap();
    env.config["servers"]["s"]["url"] = json!(audience);
    let deployment = Deployment::of(store, env).await;
    let jwks_url = format!("{}/.well-known/jwks.json", deployment.gateway.origin);
    let _health = DemoServer::start(
        Domain::Health,
        listener,
        Trust {
            issuer: PUBLIC_URL.into(),
            jwks_url,
            audience,
        },
    )
    .unwrap();
    let replica = deployment.replica().await;

    let started = deployment
        .default_agent()
        .call("start_cohort_report", json!({ "condition": "diabetes" }))
        .await;
    let task = json!(string_of(
        &started.json()["result"]["structuredContent"]["task_id"]
    ));
    for other in [
        json!({ "sub": "user-2" }),
        json!({ "client_id": "client-2" }),
    ] {
        let refusal = get_report(&deployment.agent(other), task.clone())
            .await
            .refusal();
        assert_eq!(
            [&refusal["reason"], &refusal["rule"]],
            ["policy_denied", "report"]
        );
    }
    // The server says `working` to the first poll that reaches it.
    for (gateway, status) in [(&replica, "working"), (&deployment.gateway, "completed")] {
        let response = get_report(&deployment.env.agent(gateway, json!({})), task.clone()).await;
        assert_eq!(
            response.json()["result"]["structuredContent"]["status"],
            status
        );
    }
}

async fn a_handle_is_found_in_any_form_of_answer(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(REPORTS)).await;
    let clerk = deployment.default_agent();
    for (task, is_stream, result) in [
        (
            json!("synthetic-a"),
            false,
            json!({ "structuredContent": { "task_id": "synthetic-a" } }),
        ),
        (
            json!("b"),
            true,
            json!({ "structuredContent": { "task_id": "b" } }),
        ),
        (
            json!("c"),
            false,
            json!({ "content": [{ "text": "x".repeat(100_000) }, { "text": r#"{"task_id":"c"}"# }] }),
        ),
        (
            json!(7),
            true,
            json!({ "content": [{ "type": "text", "text": r#"{"task_id":7}"# }] }),
        ),
    ] {
        assert_eq!(
            get_report(&clerk, task.clone()).await.reason(),
            "policy_denied"
        );
        let message = json!({ "jsonrpc": "2.0", "id": 1, "result": result });
        let (kind, body) = if is_stream {
            ("text/event-stream", format!("data: {message}\n\n"))
        } else {
            ("application/json", message.to_string())
        };
        deployment
            .env
            .upstream
            .respond_with(move |_| reply(200, kind, body.clone()));
        assert_eq!(
            clerk.call("start_cohort_report", json!({})).await.json(),
            message
        );
        assert_eq!(get_report(&clerk, task).await.reason(), "ok");
    }
    for unreadable in [json!(null), json!(["b"]), json!({ "id": "b" })] {
        assert_eq!(
            get_report(&clerk, unreadable).await.reason(),
            "invalid_arguments"
        );
    }
    assert!(!deployment.stored().await.contains("synthetic-a"));
}

async fn an_error_issues_no_handle(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(REPORTS)).await;
    deployment.env.upstream.respond_with(|received| {
        received.result(json!({ "isError": true, "structuredContent": { "task_id": "a" } }))
    });
    deployment
        .default_agent()
        .call("start_cohort_report", json!({}))
        .await;
    assert_eq!(
        get_report(&deployment.default_agent(), json!("a"))
            .await
            .reason(),
        "policy_denied"
    );
}

async fn a_handle_expires(store: Store) {
    let deployment = Deployment::start(
        store,
        &allow_all_with(&format!("{REPORTS}    expires: 500ms")),
    )
    .await;
    deployment.env.upstream.respond_with(|received| {
        received.result(json!({ "structuredContent": { "task_id": "a" } }))
    });
    let clerk = deployment.default_agent();
    let is = async |reason| (get_report(&clerk, json!("a")).await.reason() == reason).then_some(());
    eventually("the handle", async || {
        clerk.call("start_cohort_report", json!({})).await;
        is("ok").await
    })
    .await;
    eventually("its expiry", async || is("policy_denied").await).await;
}

async fn every_replica_lists_a_callers_own_tasks(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    let replica = deployment.replica().await;
    deployment.env.upstream.respond_with(|received| match received.json()["params"]["name"].as_str() {
        Some(name) => received.result(json!({ "task": { "taskId": name } })),
        None => received
            .result(json!({ "tasks": [{ "taskId": "user-1" }, { "taskId": "user-2" }, { "taskId": "x" }] })),
    });
    for user in ["user-1", "user-2"] {
        let starting = deployment
            .agent(json!({ "sub": user }))
            .legacy("tools/call", json!({ "name": user, "task": {} }));
        let id = string_of(&starting.fetch().await.json()["result"]["task"]["taskId"]);
        let listed = deployment
            .env
            .agent(&replica, json!({ "sub": user }))
            .legacy("tasks/list", json!({}))
            .fetch()
            .await;
        assert_eq!(listed.json()["result"]["tasks"], json!([{ "taskId": id }]));
    }
}
