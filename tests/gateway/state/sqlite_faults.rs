//! A SQLite file that is locked or damaged harms only the calls that need what is out of reach.

use futures_util::future::join_all;
use rusqlite::Connection;
use serde_json::json;

use super::blocks::until;
use super::site::*;
use crate::support::*;

fn locked(site: &Site) -> Connection {
    let holder = Connection::open(site.world.path("state/store.sqlite")).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    holder
}

async fn pay_in_a_hurry(agent: &Agent, milliseconds: &str) -> Answer {
    let call = agent.modern(
        "tools/call",
        json!({ "name": "pay", "arguments": { "amount": 100 } }),
    );
    call.header("x-request-timeout-ms", milliseconds)
        .answer()
        .await
}

#[tokio::test]
async fn a_locked_file_refuses_only_what_needs_it_until_it_is_free() {
    let site = Site::start(Store::Sqlite, &allowing(DAILY)).await;
    let holder = locked(&site);
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "gateway_unavailable");
    assert_eq!(
        (
            site.clerk()
                .call("plain", json!({}))
                .await
                .reason()
                .as_str(),
            site.sent()
        ),
        ("ok", 1)
    );
    drop(holder);
    until(&site.clerk(), "pay", "ok").await;
}

#[tokio::test]
async fn a_call_that_gave_up_on_a_locked_file_is_not_charged() {
    let site = Site::start(Store::Sqlite, &allowing(DAILY)).await;
    let holder = locked(&site);
    let refusal = pay_in_a_hurry(&site.clerk(), "300").await.refusal();
    assert_eq!(
        (&refusal["reason"], &refusal["sent"]),
        (&json!("upstream_timeout"), &json!(false))
    );
    drop(holder);
    assert_eq!(pay(&site.clerk(), 7).await.reason(), "ok");
    eventually("only one charge", async || {
        (site.spent().await == ["7"]).then_some(())
    })
    .await;
    assert_eq!(site.sent(), 1);
}

#[tokio::test]
async fn calls_that_gave_up_on_a_locked_file_do_not_hold_up_reads() {
    let site = Site::start(Store::Sqlite, &allowing(DAILY)).await;
    let (_holder, clerk) = (locked(&site), site.clerk());
    for _ in 0..20 {
        join_all((0..50).map(|_| pay_in_a_hurry(&clerk, "20"))).await;
    }
    eventually("a read", async || {
        (site.admin().get("budgets").await.status == 200).then_some(())
    })
    .await;
    assert_eq!(site.sent(), 0);
}

#[tokio::test]
async fn a_damaged_account_refuses_only_its_own_calls() {
    let site = Site::start(Store::Sqlite, &allowing(DAILY)).await;
    let agents = [site.agent(json!({ "sub": "user-2" })), site.clerk()];
    assert_eq!(pay(&agents[0], 1).await.reason(), "ok");
    let damage = "UPDATE entries SET value = x'ff' WHERE space LIKE 'budget:%'; COMMIT";
    locked(&site).execute_batch(damage).unwrap();
    for _ in 0..10 {
        let answers = join_all(agents.iter().cycle().take(50).map(|agent| pay(agent, 1))).await;
        let reasons: Vec<_> = answers.iter().map(Answer::reason).collect();
        assert_eq!(reasons, ["gateway_unavailable", "ok"].repeat(25));
    }
}
