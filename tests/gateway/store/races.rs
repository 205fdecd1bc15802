use std::cell::Cell;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

on_both_stores!(
    fifty_racing_repeats_over_two_replicas_run_one_payment,
    a_thousand_racing_calls_never_overspend,
    a_thousand_racing_calls_never_overspend_across_a_kill,
);

/// Room for 428 payments of 7.
const BUDGET: &str = "budgets: [{ name: b, tools: pay, sum: args.amount, max: 3000, window: 1d }]";
const AT_ONCE: usize = 50;

async fn fifty_racing_repeats_over_two_replicas_run_one_payment(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let replica = deployment.replica().await;
    let agents = [
        deployment.default_agent(),
        deployment.env.agent(&replica, json!({})),
    ];
    let race = || {
        join_all(
            agents
                .iter()
                .cycle()
                .take(50)
                .map(|agent| pay(agent, 250_000)),
        )
    };

    let mut ids: Vec<_> = race().await.into_iter().map(pending_approval_id).collect();
    ids.dedup();
    assert_eq!(ids.len(), 1, "{ids:?}");
    deployment.manager().approve(&ids[0]).await;
    let (output, held): (Vec<_>, Vec<_>) = race()
        .await
        .into_iter()
        .partition(|response| response.reason() == "ok");
    assert_eq!((output.len(), deployment.sent()), (1, 1));
    assert!(
        held.into_iter()
            .map(pending_approval_id)
            .all(|id| id != ids[0])
    );
}

/// Pays 7 again and again, until `left` calls have been made or the gateway is gone.
async fn race(agents: &[Agent], left: &Cell<usize>) {
    let caller = async |agent: &Agent| {
        while left.get() > 0 {
            left.set(left.get() - 1);
            let sent = agent
                .modern(
                    "tools/call",
                    json!({ "name": "pay", "arguments": { "amount": 7 } }),
                )
                .send()
                .await;
            let Ok(response) = sent else { return };
            response.bytes().await.ok();
        }
    };
    join_all(agents.iter().cycle().take(AT_ONCE).map(caller)).await;
}

async fn a_thousand_racing_calls_never_overspend(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(BUDGET)).await;
    let replica = deployment.replica().await;
    race(
        &[
            deployment.default_agent(),
            deployment.env.agent(&replica, json!({})),
        ],
        &Cell::new(1000),
    )
    .await;
    assert_eq!(
        (deployment.sent(), deployment.spent().await),
        (428, vec!["2996".to_owned()])
    );
}

async fn a_thousand_racing_calls_never_overspend_across_a_kill(store: Store) {
    let mut deployment = Deployment::start(store, &allow_all_with(BUDGET)).await;
    let left = Cell::new(1000);
    let agents = [deployment.default_agent()];
    // Calls past the 100th get no answer, so the kill falls while some are under way.
    let answered = std::sync::atomic::AtomicUsize::new(0);
    deployment.env.upstream.respond_with_async(move |received| {
        let stalls = answered.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= 100;
        async move {
            if stalls {
                std::future::pending().await
            } else {
                default_response(&received)
            }
        }
    });
    let killing = async {
        eventually("100 payments", async || {
            (deployment.sent() > 100).then_some(())
        })
        .await;
        deployment.gateway.signal(Signal::KILL);
    };
    tokio::join!(race(&agents, &left), killing);
    deployment.crash().await;
    deployment.env.upstream.respond_with(default_response);
    race(&[deployment.default_agent()], &left).await;

    assert_eq!(
        (left.get(), deployment.spent().await),
        (0, vec!["2996".to_owned()])
    );
    assert!(
        (428 - AT_ONCE..=428).contains(&deployment.sent()),
        "{}",
        deployment.sent()
    );
}
