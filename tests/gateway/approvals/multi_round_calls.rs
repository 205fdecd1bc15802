//! One approval and one charge span the rounds of a multi-round-trip call.

use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    later_rounds_need_no_second_approval_or_charge,
    an_invented_or_borrowed_state_gains_nothing,
    a_server_with_no_state_of_its_own_gets_none,
);

async fn round(agent: &Agent, amount: u32, state: &Value) -> TestResponse {
    let params = json!({ "name": "pay", "arguments": { "amount": amount }, "inputResponses": {}, "requestState": state });
    agent.modern("tools/call", params).fetch().await
}

fn state_in(response: &TestResponse) -> Value {
    json!(string_of(&response.json()["result"]["requestState"]))
}

/// Gets a payment of 200,000 approved and through its first round, of three.
async fn begin(store: Store) -> (Deployment, Value) {
    let deployment = Deployment::start(store, &(approval_policy(MANAGERS) + DAILY)).await;
    deployment.env.upstream.respond_with(|received| {
        let asking = |state| json!({ "resultType": "input_required", "requestState": state });
        match received.json()["params"]["requestState"].as_str() {
            None => received.result(asking("one")),
            Some("one") => {
                let message = json!({ "jsonrpc": "2.0", "id": 1, "result": asking("two") });
                reply(200, "text/event-stream", format!("data: {message}\n\n"))
            }
            Some(_) => default_response(received),
        }
    });
    deployment
        .manager()
        .approve(&pending_approval_id(
            pay(&deployment.default_agent(), 200_000).await,
        ))
        .await;
    let state = state_in(&pay(&deployment.default_agent(), 200_000).await);
    (deployment, state)
}

async fn later_rounds_need_no_second_approval_or_charge(store: Store) {
    let (deployment, first) = begin(store).await;
    let clerk = deployment.default_agent();
    let replica = deployment.replica().await;
    deployment
        .with_upstream_down(async || {
            assert_eq!(
                round(&clerk, 200_000, &first).await.refusal()["sent"],
                false
            )
        })
        .await;
    let second =
        state_in(&round(&deployment.env.agent(&replica, json!({})), 200_000, &first).await);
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
    let states = deployment
        .env
        .upstream
        .received_requests()
        .into_iter()
        .map(|received| received.json()["params"]["requestState"].clone());
    assert_eq!(Value::from_iter(states), json!([null, "one", "two"]));
    assert_eq!(deployment.spent().await, ["200000"]);
    let last = deployment
        .records(&["--type", "decision", "--decision", "allow"])
        .await
        .pop()
        .unwrap();
    assert_eq!(last["approval"]["votes"][0]["user"], "manager-1");
}

async fn an_invented_or_borrowed_state_gains_nothing(store: Store) {
    let (deployment, state) = begin(store).await;
    let clerk = deployment.default_agent();
    let other = deployment.agent(json!({ "sub": "user-2" }));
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
    assert_eq!(deployment.sent(), 1);
    assert_eq!(round(&clerk, 200_000, &state).await.reason(), "ok");
}

async fn a_server_with_no_state_of_its_own_gets_none(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    let question = json!({ "sure": { "method": "elicitation/create", "params": { "message": "x".repeat(100_000) } } });
    deployment.env.upstream.respond_with(move |received| {
        received.result(json!({ "resultType": "input_required", "inputRequests": question }))
    });
    let state = state_in(&pay(&deployment.default_agent(), 200_000).await);
    assert_eq!(
        round(&deployment.default_agent(), 200_000, &state)
            .await
            .reason(),
        "ok"
    );
    let params = &deployment.env.upstream.last().json()["params"];
    assert_eq!(
        (params.get("requestState"), &params["inputResponses"]),
        (None, &json!({}))
    );
}
