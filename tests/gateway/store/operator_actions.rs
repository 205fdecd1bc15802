//! No operator's action takes effect without its record.

use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

/// Sends a request, and resets the connection once the gateway has begun on it.
async fn post_and_hang_up(
    deployment: &Deployment,
    person: &ConsoleUser,
    path: &str,
    body: serde_json::Value,
) {
    let body = body.to_string();
    let token = &person.token;
    let mut socket = TcpStream::connect(person.origin.trim_start_matches("http://"))
        .await
        .unwrap();
    let head = format!(
        "POST /console/api/{path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\ncontent-length: {}",
        body.len()
    );
    let begun = deployment.env.trail_text().matches("act_begun").count();
    socket
        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        .await
        .unwrap();
    eventually("the act to begin", async || {
        (deployment.env.trail_text().matches("act_begun").count() > begun).then_some(())
    })
    .await;
    socket.set_zero_linger().unwrap();
}

#[tokio::test]
async fn an_act_whose_client_hangs_up_is_finished_and_recorded() {
    let deployment = Deployment::start(
        Store::Sqlite,
        &format!("{}{DAILY}", approval_policy(MANAGERS)),
    )
    .await;
    let party = json!({ "kind": "user", "name": "user-2" });
    deployment.admin().post("blocks", party.clone()).await;
    pay(&deployment.default_agent(), 1).await;
    let vote = format!(
        "approvals/{}/approve",
        pending_approval_id(pay(&deployment.default_agent(), 20_000).await)
    );
    for (person, path, body, record_type) in [
        (deployment.admin(), "blocks/remove", party, "unblock"),
        (
            deployment.admin(),
            "budgets/reset",
            json!({ "budget": "daily" }),
            "budget_reset",
        ),
        (deployment.manager(), &vote, json!({}), "approval"),
    ] {
        let lock = Connection::open(deployment.env.path("state/store.sqlite")).unwrap();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        post_and_hang_up(&deployment, &person, path, body).await;
        drop(lock);
        assert_has(
            &wait_for_records(&deployment.env, &["--type", record_type], 1).await[0],
            json!({ "result": "done" }),
        );
    }
    assert!(
        deployment.admin().list("blocks").await.is_empty() && deployment.spent().await.is_empty()
    );
    assert_eq!(
        pay(&deployment.default_agent(), 20_000).await.reason(),
        "ok"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_act_that_the_store_answers_too_late_is_recorded_and_called_uncertain() {
    let deployment = Deployment::start(Store::Redis, ALLOW_ALL).await;
    let redis = deployment.redis.as_ref().unwrap();
    redis.signal(Signal::STOP);
    let output = deployment
        .admin()
        .run(&deployment, &["block", "--user", "user-1"])
        .await;
    redis.signal(Signal::CONT);
    assert!(
        output.code == Some(1) && output.stderr.contains("may or may not"),
        "{output:?}"
    );
    let begun = &wait_for_records(&deployment.env, &["--type", "act_begun"], 1).await[0];
    let block = &wait_for_records(&deployment.env, &["--type", "block"], 1).await[0];
    assert_has(
        block,
        json!({ "result": "uncertain", "user": "admin-1", "act_id": begun["act_id"] }),
    );
}

#[tokio::test]
async fn a_held_call_whose_client_hangs_up_has_its_record() {
    let deployment = Deployment::start(
        Store::Sqlite,
        &approval_policy(&format!("{MANAGERS}, wait: 1m")),
    )
    .await;
    let clerk = deployment.default_agent();
    let call = tokio::spawn(async move { pay(&clerk, 20_000).await });
    let request = eventually("the request", async || {
        deployment.manager().list("approvals").await.pop()
    })
    .await;
    call.abort();
    let record = &wait_for_records(&deployment.env, &["--tool", "pay"], 1).await[0];
    assert_has(
        record,
        json!({ "call_id": request["call_id"], "decision": "deny", "reason": "hang_up" }),
    );
}

#[tokio::test]
async fn a_body_that_stalls_or_breaks_off_is_not_called_too_large() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["limits"]["body_timeout"] = json!("1s");
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let token = deployment.admin().token;
    let head = format!(
        "POST /console/api/blocks HTTP/1.1\r\nhost: gateway.test\r\nconnection: close\r\nauthorization: Bearer {token}"
    );
    for (rest, status, cause) in [
        ("content-length: 9\r\n\r\n{", "408", "did not arrive"),
        (
            "transfer-encoding: chunked\r\n\r\nzz\r\n",
            "400",
            "broke off",
        ),
    ] {
        let request = format!("{head}\r\n{rest}");
        let connection = RawConnection::open(&deployment.gateway, &request).await;
        let response = connection.rest().await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(cause),
            "{response}"
        );
    }
}
