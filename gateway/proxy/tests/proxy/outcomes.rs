//! Every allowed call gets one outcome in the trail, however it ends.

use mcp_pep_audit::record::OutcomeKind;

use crate::mock::{MockUpstream, Script};
use crate::support::{TestEnv, allowed_call};

async fn assert_only_outcome(env: &TestEnv, kind: OutcomeKind) {
    let decisions = env.decisions().await;
    let outcomes = env.outcomes().await;
    assert_eq!(outcomes.len(), 1, "{outcomes:?}");
    assert_eq!(outcomes[0].outcome, Some(kind));
    assert_eq!(outcomes[0].call_id, decisions[0].call_id);
    assert!(!env.has_open_calls());
}

#[tokio::test]
async fn an_answered_call_gets_its_outcome() {
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);

    client.send(allowed_call()).await.assert_success();

    assert_only_outcome(&env, OutcomeKind::Result).await;
}

#[tokio::test]
async fn a_dropped_call_still_gets_its_outcome() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::Hang);
    let client = env.connect(&upstream);
    let mut call = Box::pin(client.send(allowed_call()));
    tokio::select! {
        reply = &mut call => panic!("the call ended by itself: {}", reply.text),
        _ = upstream.next_request() => {}
    }
    assert!(env.has_open_calls());
    assert_eq!(env.outcomes().await, []);

    drop(call);

    assert_only_outcome(&env, OutcomeKind::HangUp).await;
}

#[tokio::test]
async fn the_outcome_of_a_call_to_an_unreachable_upstream_says_that_it_was_not_sent() {
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::unreachable(&env, Script::success());
    let client = env.connect(&upstream);

    let reply = client.send(allowed_call()).await;

    reply.assert_refused("upstream_unavailable");
    assert_only_outcome(&env, OutcomeKind::Failed).await;
    assert_eq!(env.outcomes().await[0].sent, Some(false));
}
