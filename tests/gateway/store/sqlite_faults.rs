//! A SQLite file that is locked or damaged harms only the calls that need what is out of reach.

use futures_util::future::join_all;
use rusqlite::Connection;
use serde_json::json;

use crate::support::*;

fn locked(deployment: &Deployment) -> Connection {
    let holder = Connection::open(deployment.env.path("state/store.sqlite")).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    holder
}

async fn pay_with_timeout(agent: &Agent, milliseconds: &str) -> TestResponse {
    let call = agent.modern(
        "tools/call",
        json!({ "name": "pay", "arguments": { "amount": 100 } }),
    );
    call.header("x-request-timeout-ms", milliseconds)
        .fetch()
        .await
}

#[tokio::test]
async fn a_locked_file_refuses_only_what_needs_it_until_it_is_free() {
    let deployment = Deployment::start(Store::Sqlite, &allow_all_with(DAILY)).await;
    let holder = locked(&deployment);
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.reason(),
        "gateway_unavailable"
    );
    assert_eq!(
        (
            deployment
                .default_agent()
                .call("plain", json!({}))
                .await
                .reason()
                .as_str(),
            deployment.sent()
        ),
        ("ok", 1)
    );
    drop(holder);
    until_paid_call_reason(&deployment.default_agent(), "pay", "ok").await;
}

#[tokio::test]
async fn a_call_that_gave_up_on_a_locked_file_is_not_charged() {
    let deployment = Deployment::start(Store::Sqlite, &allow_all_with(DAILY)).await;
    let holder = locked(&deployment);
    let refusal = pay_with_timeout(&deployment.default_agent(), "300")
        .await
        .refusal();
    assert_eq!(
        (&refusal["reason"], &refusal["sent"]),
        (&json!("upstream_timeout"), &json!(false))
    );
    drop(holder);
    assert_eq!(pay(&deployment.default_agent(), 7).await.reason(), "ok");
    eventually("only one charge", async || {
        (deployment.spent().await == ["7"]).then_some(())
    })
    .await;
    assert_eq!(deployment.sent(), 1);
}

#[tokio::test]
async fn calls_that_gave_up_on_a_locked_file_do_not_hold_up_reads() {
    let deployment = Deployment::start(Store::Sqlite, &allow_all_with(DAILY)).await;
    let _holder = locked(&deployment);
    let clerk = deployment.default_agent();
    for _ in 0..20 {
        join_all((0..50).map(|_| pay_with_timeout(&clerk, "20"))).await;
    }
    eventually("a read", async || {
        (deployment.admin().get("budgets").await.status == 200).then_some(())
    })
    .await;
    assert_eq!(deployment.sent(), 0);
}

#[tokio::test]
async fn a_damaged_account_refuses_only_its_own_calls() {
    let deployment = Deployment::start(Store::Sqlite, &allow_all_with(DAILY)).await;
    let agents = [
        deployment.agent(json!({ "sub": "user-2" })),
        deployment.default_agent(),
    ];
    assert_eq!(pay(&agents[0], 1).await.reason(), "ok");
    let damage = "UPDATE entries SET value = x'ff' WHERE space LIKE 'budget:%'; COMMIT";
    locked(&deployment).execute_batch(damage).unwrap();
    for _ in 0..10 {
        let answers = join_all(agents.iter().cycle().take(50).map(|agent| pay(agent, 1))).await;
        let reasons: Vec<_> = answers.iter().map(TestResponse::reason).collect();
        assert_eq!(reasons, ["gateway_unavailable", "ok"].repeat(25));
    }
}
