//! Sign-in across replicas, restarts and outages of the store.

use futures_util::future::join_all;

use super::*;

on_both_stores!(
    each_step_may_go_to_another_replica,
    racing_refreshes_on_two_replicas_ask_the_provider_once,
    a_code_that_races_on_two_replicas_gives_tokens_once,
    clients_and_grants_outlive_a_crash,
);

async fn start_two(store: Store) -> (SignInFixture, GatewayProcess, OAuthClient) {
    let fixture = SignInFixture::start(store, POLICY, |_| {}).await;
    let replica = fixture.deployment.replica().await;
    let client = OAuthClient {
        origin: replica.origin.clone(),
        ..fixture.client.clone()
    };
    (fixture, replica, client)
}

async fn each_step_may_go_to_another_replica(store: Store) {
    let (fixture, replica, at_replica) = start_two(store).await;
    let mut browser = fixture.browser();
    let to_provider = browser
        .allow(&fixture.client.authorize_path(json!({})))
        .await;
    browser.url = format!("{}/console", replica.origin);
    let back = browser
        .open(&fixture.provider.sign_in(to_provider.location(), "alice"))
        .await;
    let first = fixture
        .client
        .redeem(&query_of(back.location())["code"], json!({}))
        .await
        .tokens();
    let second = at_replica.refresh(&first, json!({})).await.tokens();
    assert_eq!(fixture.call(&second, "read").await, "ok");
    at_replica
        .post("revoke", json!({ "token": second.refresh }), json!({}))
        .await;
    fixture.until_refused(&second).await;
}

async fn racing_refreshes_on_two_replicas_ask_the_provider_once(store: Store) {
    let (fixture, _replica, at_replica) = start_two(store).await;
    let mut tokens = fixture.sign_in("alice", json!({})).await;
    for round in 1..=3 {
        let clients = [&fixture.client, &at_replica].into_iter().cycle().take(50);
        let answers = join_all(clients.map(|client| client.refresh(&tokens, json!({})))).await;
        tokens = answers[0].tokens();
        assert!(answers.iter().all(|answer| answer.tokens() == tokens));
        assert_eq!(fixture.provider_requests().len(), 1 + round);
    }
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
}

async fn a_code_that_races_on_two_replicas_gives_tokens_once(store: Store) {
    let (fixture, _replica, at_replica) = start_two(store).await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let clients = [&fixture.client, &at_replica].into_iter().cycle().take(10);
    let mut answers = join_all(clients.map(|client| client.redeem(&code, json!({})))).await;
    answers.retain(|answer| answer.json()["error"] != "invalid_grant");
    assert_eq!(answers.len(), 1, "{answers:?}");
    fixture.until_refused(&answers[0].tokens()).await;
}

async fn clients_and_grants_outlive_a_crash(store: Store) {
    let mut fixture = SignInFixture::start(store, POLICY, |_| {}).await;
    let first = fixture.sign_in("alice", json!({})).await;
    let second = fixture.refresh(&first).await.tokens();
    let revoked = fixture.sign_in("alice", json!({})).await;
    fixture
        .client
        .post("revoke", json!({ "token": revoked.access }), json!({}))
        .await;

    fixture.deployment.crash().await;
    fixture.client.origin = fixture.deployment.gateway.origin.clone();
    assert_eq!(fixture.call(&second, "read").await, "ok");
    fixture.refresh(&second).await.tokens();
    assert_eq!(
        fixture.agent(&revoked).call("read", json!({})).await.status,
        401
    );
    fixture.sign_in("bob", json!({})).await;
}

#[tokio::test]
async fn clients_and_grants_outlive_a_rotation_of_the_secret() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    rotate_secret(&fixture.deployment.env, &fixture.deployment.gateway).await;
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    let renewed = fixture.refresh(&tokens).await.tokens();

    // A registration is under the secret of its day. Without that, its client must register again.
    drop_old_secrets(&fixture.deployment.env, &fixture.deployment.gateway).await;
    assert_eq!(fixture.call(&renewed, "read").await, "ok");
    assert_error(&fixture.refresh(&renewed).await, 401, "invalid_client");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn while_the_store_is_down_no_client_is_told_to_drop_its_tokens() {
    let mut fixture = SignInFixture::start(Store::Redis, POLICY, |_| {}).await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    fixture.deployment.redis.as_mut().unwrap().kill();
    assert_error(
        &fixture.refresh(&tokens).await,
        503,
        "temporarily_unavailable",
    );
    assert_eq!(
        fixture.agent(&tokens).call("read", json!({})).await.status,
        503
    );

    fixture.deployment.redis.as_mut().unwrap().launch().await;
    fixture.agent(&tokens).until_reason("read", "ok").await;
    fixture.refresh(&tokens).await.tokens();
}
