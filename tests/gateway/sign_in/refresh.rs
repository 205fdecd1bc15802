//! Rotation of the gateway's refresh tokens, and what each refresh asks of the provider.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn refreshes_that_come_at_once_get_the_same_answer() {
    let fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    let answers = join_all((0..5).map(|_| fixture.refresh(&first))).await;
    let second = answers[0].tokens();
    assert!(answers.iter().all(|answer| answer.tokens() == second));
    assert_ne!(second.refresh, first.refresh);
    assert_eq!(fixture.provider_requests().len(), 2);
    assert_eq!(fixture.call(&second, "read").await, "ok");
    fixture.refresh(&second).await.tokens();
}

#[tokio::test]
async fn reuse_of_a_token_two_generations_old_ends_the_whole_grant() {
    let fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    let second = fixture.refresh(&first).await.tokens();
    let third = fixture.refresh(&second).await.tokens();
    assert_error(&fixture.refresh(&first).await, 400, "invalid_grant");
    assert_error(&fixture.refresh(&third).await, 400, "invalid_grant");
    fixture.until_refused(&third).await;
    assert_eq!(fixture.revocation_causes().await, ["refresh_token_reused"]);
}

#[tokio::test]
async fn reuse_of_the_last_token_after_thirty_seconds_ends_the_whole_grant() {
    let mut fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    let second = fixture.refresh(&first).await.tokens();
    fixture.restart_later(31).await;
    assert_eq!(fixture.call(&second, "read").await, "ok");
    assert_error(&fixture.refresh(&first).await, 400, "invalid_grant");
    fixture.until_refused(&second).await;
}

#[tokio::test]
async fn the_providers_refresh_token_is_kept_when_no_new_one_comes() {
    let fixture = start().await;
    fixture.provider.state().refresh_tokens = RefreshTokens::Lasting;
    let mut tokens = fixture.sign_in("alice", json!({})).await;
    for _ in 0..3 {
        tokens = fixture.refresh(&tokens).await.tokens();
        let request = fixture.provider_requests().pop().unwrap();
        assert_eq!(request["refresh_token"], "provider-refresh-0");
    }
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
}

#[tokio::test]
async fn a_refresh_at_the_provider_names_its_scope() {
    let fixture = start().await;
    for (granted, asked) in [
        (json!(null), "openid profile offline_access"),
        (json!("profile User.Read"), "openid profile User.Read"),
    ] {
        fixture.provider.state().answer_changes = Some(json!({ "scope": granted }));
        let tokens = fixture.sign_in("alice", json!({})).await;
        fixture.refresh(&tokens).await.tokens();
        assert_has(
            &fixture.provider_requests().pop().unwrap(),
            json!({ "grant_type": "refresh_token", "scope": asked, "resource": null }),
        );
    }
}

#[tokio::test]
async fn a_dead_refresh_token_is_invalid_grant() {
    let mut fixture = start_with(|config| config["sign_in"]["session"] = json!("2m")).await;
    let expired = fixture.sign_in("alice", json!({})).await;
    let refused = fixture.sign_in("bob", json!({})).await;
    fixture.provider.state().people.remove("bob");
    assert_error(&fixture.refresh(&refused).await, 400, "invalid_grant");
    for text in ["mcp_pep_rt_unknown", "provider-refresh-0", &expired.access] {
        let response = fixture
            .client
            .refresh(&expired, json!({ "refresh_token": text }))
            .await;
        assert_error(&response, 400, "invalid_grant");
    }

    // A refresh does not lengthen the session.
    fixture.restart_later(60).await;
    let expired = fixture.refresh(&expired).await.tokens();
    fixture.restart_later(121).await;
    assert_error(&fixture.refresh(&expired).await, 400, "invalid_grant");
    assert_eq!(
        auth_outcome(&fixture.deployment.env, &fixture.agent(&expired)).await,
        "expired"
    );
}

#[tokio::test]
async fn while_the_provider_fails_the_client_keeps_its_tokens() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    for failure in [
        (503, json!({ "error": "invalid_grant" })),
        (429, json!({})),
        (404, json!("a balancer's page")),
        (401, json!({ "error": "invalid_client" })),
        (400, json!({ "error": "temporarily_unavailable" })),
        (200, json!("a maintenance page")),
    ] {
        fixture.provider.state().failure = Some(failure);
        let response = fixture.refresh(&tokens).await;
        assert_error(&response, 503, "temporarily_unavailable");
        assert_eq!(response.header("retry-after"), Some("1"));
    }
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    fixture.provider.state().failure = None;
    fixture.refresh(&tokens).await.tokens();
}

#[tokio::test]
async fn with_no_refresh_token_from_the_provider_the_client_gets_none() {
    let fixture = start().await;
    fixture.provider.state().refresh_tokens = RefreshTokens::Never;
    let tokens = fixture.sign_in("alice", json!({})).await;
    assert_eq!(tokens.refresh, None);
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    fixture
        .deployment
        .gateway
        .wait_for_log("gave no refresh token")
        .await;
}

#[tokio::test]
async fn a_refresh_that_does_not_confirm_the_same_person_ends_the_grant() {
    let fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    let second = fixture.sign_in("alice", json!({})).await;
    fixture.sign_in("bob", json!({})).await;
    let bobs = fixture.provider.state().answers[2]["id_token"].clone();
    for (tokens, id_token) in [(first, json!(null)), (second, bobs)] {
        fixture.provider.state().answer_changes = Some(json!({ "id_token": id_token }));
        assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
        fixture.until_refused(&tokens).await;
    }
    fixture
        .deployment
        .gateway
        .wait_for_log("gave no `id_token`")
        .await;
}

#[tokio::test]
async fn another_client_cannot_use_a_refresh_token_or_end_its_grant_by_trying() {
    let fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    let second = fixture.refresh(&first).await.tokens();
    let other = fixture.register(&[REDIRECT_URI]).await;
    for tokens in [&first, &second] {
        assert_error(
            &other.refresh(tokens, json!({})).await,
            400,
            "invalid_grant",
        );
    }
    fixture.refresh(&second).await.tokens();
}
