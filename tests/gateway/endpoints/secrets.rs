//! An endpoint's sessions, when the secret is rotated or dropped.

use super::*;

#[tokio::test]
async fn a_member_cancels_after_a_rotation_what_it_asked_before() {
    let fixture = Fixture::start(Sessions).await;
    let client = fixture.client(Sessions).await;
    let mut call = client.start_call("a__wait").await;
    let at_a = fixture.a.stream("tools/call").await;
    at_a.send(json!({ "jsonrpc": "2.0", "id": 0, "method": "elicitation/create", "params": { "message": "Sure?" } }));
    let id = call.until("elicitation/create").await["id"].take();

    rotate_secret(&fixture.deployment.env, &fixture.deployment.gateway).await;
    at_a.notify(CANCELLED, json!({ "requestId": 0 }));
    assert_eq!(call.until(CANCELLED).await["params"]["requestId"], id);
    assert_eq!(client.outcome("a__work").await, "a");
    assert_eq!(fixture.a.received("initialize").len(), 1);
}

#[tokio::test]
async fn a_drop_ends_a_clients_session_and_the_gateway_opens_its_own_again() {
    let fixture = Fixture::start(Sessions).await;
    let Deployment { env, gateway, .. } = &fixture.deployment;
    let in_session = fixture.client(Sessions).await;
    let stateless = fixture.client(Stateless).await;
    for client in [&in_session, &stateless] {
        assert_eq!(client.outcome("a__work").await, "a");
        assert_eq!(client.tools().await, ALL_TOOLS);
    }

    rotate_secret(env, gateway).await;
    drop_old_secrets(env, gateway).await;
    assert_eq!(in_session.outcome("a__work").await, "unknown_session");
    assert_eq!(stateless.outcome("a__work").await, "a");
    assert_eq!(stateless.tools().await, ALL_TOOLS);
    assert_eq!(fixture.client(Sessions).await.outcome("a__work").await, "a");
    assert_eq!(fixture.a.calls_run(), 4);
}
