//! One approval and one charge span the rounds of a multi-round-trip call.

use serde_json::{Value, json};

use super::site::*;
use crate::support::*;

on_both_stores!(
    later_rounds_need_no_second_approval_or_charge,
    an_invented_or_borrowed_state_gains_nothing,
    a_server_with_no_state_of_its_own_gets_none,
);

async fn round(agent: &Agent, amount: u32, state: &Value) -> Answer {
    let params = json!({ "name": "pay", "arguments": { "amount": amount }, "inputResponses": {}, "requestState": state });
    agent.modern("tools/call", params).answer().await
}

fn state_in(answer: &Answer) -> Value {
    json!(text(&answer.json()["result"]["requestState"]))
}

/// Gets a payment of 200,000 approved and through its first round, of three.
async fn begin(store: Store) -> (Site, Value) {
    let site = Site::start(store, &(holding(MANAGERS) + DAILY)).await;
    site.world.upstream.answer(|seen| {
        let asking = |state| json!({ "resultType": "input_required", "requestState": state });
        match seen.json()["params"]["requestState"].as_str() {
            None => seen.result(asking("one")),
            Some("one") => {
                let message = json!({ "jsonrpc": "2.0", "id": 1, "result": asking("two") });
                reply(200, "text/event-stream", format!("data: {message}\n\n"))
            }
            Some(_) => usual_answer(seen),
        }
    });
    site.manager()
        .approve(&pending(pay(&site.clerk(), 200_000).await))
        .await;
    let state = state_in(&pay(&site.clerk(), 200_000).await);
    (site, state)
}

async fn later_rounds_need_no_second_approval_or_charge(store: Store) {
    let (site, first) = begin(store).await;
    let (clerk, replica) = (site.clerk(), site.replica().await);
    site.with_upstream_down(async || {
        assert_eq!(
            round(&clerk, 200_000, &first).await.refusal()["sent"],
            false
        )
    })
    .await;
    let second = state_in(&round(&site.world.agent(&replica, json!({})), 200_000, &first).await);
    assert_eq!(
        round(&clerk, 200_000, &second).await.json()["result"]["content"][0]["text"],
        "done"
    );

    for replayed in [first, second] {
        assert_eq!(
            round(&clerk, 200_000, &replayed).await.reason(),
            "invalid_arguments"
        );
    }
    let states = site
        .world
        .upstream
        .seen()
        .into_iter()
        .map(|seen| seen.json()["params"]["requestState"].clone());
    assert_eq!(Value::from_iter(states), json!([null, "one", "two"]));
    assert_eq!(site.spent().await, ["200000"]);
    let last = site
        .records(&["--type", "decision", "--decision", "allow"])
        .await
        .pop()
        .unwrap();
    assert_eq!(last["approval"]["votes"][0]["user"], "manager-1");
}

async fn an_invented_or_borrowed_state_gains_nothing(store: Store) {
    let (site, state) = begin(store).await;
    let (clerk, other) = (site.clerk(), site.agent(json!({ "sub": "user-2" })));
    for (agent, amount, state) in [
        (&clerk, 200_000, &json!("two")),
        (&clerk, 200_000, &json!("mcp-pep.s1.AAAA")),
        (&clerk, 200_000, &json!("")),
        (&clerk, 5, &json!("two")),
        (&clerk, 200_001, &state),
        (&other, 200_000, &state),
    ] {
        assert_eq!(
            round(agent, amount, state).await.reason(),
            "invalid_arguments",
            "{amount} {state}"
        );
    }
    assert_eq!(site.sent(), 1);
    assert_eq!(round(&clerk, 200_000, &state).await.reason(), "ok");
}

async fn a_server_with_no_state_of_its_own_gets_none(store: Store) {
    let site = Site::start(store, &allowing(DAILY)).await;
    let question = json!({ "sure": { "method": "elicitation/create", "params": { "message": "x".repeat(100_000) } } });
    site.world.upstream.answer(move |seen| {
        seen.result(json!({ "resultType": "input_required", "inputRequests": question }))
    });
    let state = state_in(&pay(&site.clerk(), 200_000).await);
    assert_eq!(round(&site.clerk(), 200_000, &state).await.reason(), "ok");
    let params = &site.world.upstream.last().json()["params"];
    assert_eq!(
        (params.get("requestState"), &params["inputResponses"]),
        (None, &json!({}))
    );
}
