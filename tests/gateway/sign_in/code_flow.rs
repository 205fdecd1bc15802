use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_client_signs_in_calls_and_refreshes() {
    let fixture = SignInFixture::start(Store::Sqlite, ALLOW_ALL, |_| {}).await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.agent(&tokens).call_reason("read").await, "ok");
    let renewed = fixture.client.refresh(&tokens, json!({})).await.tokens();
    assert_eq!(fixture.agent(&renewed).call_reason("read").await, "ok");
    assert!(fixture.browser_of("bob").await.is_signed_in().await);
}
