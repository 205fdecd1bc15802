//! A budget is refunded only if the call surely did not reach the upstream.

use http::Request;
use serde_json::json;

use crate::mock::{MockUpstream, Script};
use crate::support::{TestEnv, tool_call};

/// Makes a call that the budget has room for only once.
fn large_payment() -> Request<String> {
    tool_call("pay", json!({ "amount": 60 }))
}

#[tokio::test]
async fn a_budget_is_refunded_when_the_upstream_cannot_be_reached() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::unreachable(&env, Script::success());
    let client = env.connect(&upstream);

    let unsent = client.send(large_payment()).await;
    upstream.listen();
    let repeated = client.send(large_payment()).await;
    let over_budget = client.send(large_payment()).await;

    unsent.assert_refused("upstream_unavailable");
    repeated.assert_success();
    over_budget.assert_refused("budget_exhausted");
    assert_eq!(upstream.unread_requests(), 1);
}

#[tokio::test]
async fn a_budget_stays_spent_when_the_upstream_got_the_call_and_gave_no_usable_response() {
    let mut env = TestEnv::new().await;
    let garbage = Script::Raw("application/json", r#"{"result":{"tools":["#.into());
    let upstream = MockUpstream::start(&env, garbage);
    let client = env.connect(&upstream);

    let sent = client.send(large_payment()).await;
    let repeated = client.send(large_payment()).await;

    sent.assert_refused("upstream_unavailable");
    repeated.assert_refused("budget_exhausted");
    assert_eq!(upstream.unread_requests(), 1);
}
