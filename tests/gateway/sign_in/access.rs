//! The ways in which access ends.

use reqwest::Method;

use super::*;

async fn revoke(fixture: &SignInFixture, token: &str) {
    let response = fixture
        .client
        .post("revoke", json!({ "token": token }), json!({}))
        .await;
    assert_eq!(response.status, 200, "{response:?}");
}

#[tokio::test]
async fn revoking_either_token_ends_its_grant_and_no_other() {
    let fixture = start().await;
    let kept = fixture.sign_in("alice", json!({})).await;
    let by_access = fixture.sign_in("alice", json!({})).await;
    let by_refresh = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.call(&by_access, "read").await, "ok");
    let refresh_token = by_refresh.refresh.as_deref().unwrap();
    for token in [refresh_token, &by_access.access, refresh_token, "unknown"] {
        revoke(&fixture, token).await;
    }
    for tokens in [by_access, by_refresh] {
        fixture.until_refused(&tokens).await;
        assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
    }
    assert_eq!(fixture.call(&kept, "read").await, "ok");
    assert_eq!(fixture.revocation_causes().await, ["client", "client"]);
}

#[tokio::test]
async fn an_open_stream_lasts_until_its_grant_is_revoked() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    let events = fixture.deployment.env.upstream.stream_next();
    let mut stream = fixture.agent(&tokens).bare(Method::GET).stream().await;
    // Another grant's end shows that the time has passed after which a grant is read again.
    let other = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.call(&other, "read").await, "ok");
    revoke(&fixture, &other.access).await;
    fixture.until_refused(&other).await;
    events
        .send(sse(json!({ "method": "notifications/tools/list_changed" })))
        .unwrap();
    stream.until("list_changed").await;

    revoke(&fixture, &tokens.access).await;
    stream.rest().await;
    events.closed().await;
}

#[tokio::test]
async fn a_person_who_has_left_loses_access_at_the_next_refresh() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    fixture.provider.state().people.remove("alice");
    assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
    fixture.until_refused(&tokens).await;
    assert_eq!(fixture.revocation_causes().await, ["refresh_refused"]);
}

#[tokio::test]
async fn an_access_token_ends_with_its_lifetime_and_a_refresh_gives_another() {
    let mut fixture = start_with(|config| config["sign_in"]["token_lifetime"] = json!("1m")).await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    fixture.restart_later(61).await;
    assert_eq!(
        auth_outcome(&fixture.deployment.env, &fixture.agent(&tokens)).await,
        "expired"
    );
    let renewed = fixture.refresh(&tokens).await.tokens();
    assert_eq!(fixture.call(&renewed, "read").await, "ok");
}

#[tokio::test]
async fn a_lost_role_takes_its_scopes_away_and_the_last_one_ends_the_grant() {
    let fixture = start().await;
    let first = fixture.sign_in("alice", json!({})).await;
    fixture.provider.set_roles("alice", &["viewer"]);
    let second = fixture.refresh(&first).await.tokens();
    assert_eq!(second.scope, "tools:read");
    for tokens in [&first, &second] {
        assert_eq!(fixture.call(tokens, "write").await, "insufficient_scope");
    }

    fixture.provider.set_roles("alice", &["guest"]);
    assert_error(&fixture.refresh(&second).await, 400, "invalid_grant");
    fixture.until_refused(&second).await;
    assert_eq!(fixture.revocation_causes().await, ["not_permitted"]);
}

#[tokio::test]
async fn what_the_operator_takes_away_is_gone_at_the_next_refresh() {
    let mut fixture = start_with(list_web_redirect).await;
    let local = fixture.sign_in("alice", json!({})).await;
    let client = fixture.register(&[WEB_REDIRECT_URI]).await;
    let code = fixture
        .code_for(&client, "alice", json!({ "redirect_uri": null }))
        .await;
    let web = client.redeem(&code, json!({})).await.tokens();
    fixture
        .reconfigure(|config| {
            config["sign_in"]["redirect_uris"] = json!([]);
            config["sign_in"]["scopes"]["engineer"] = json!(["tools:write"]);
        })
        .await;
    assert_eq!(fixture.refresh(&local).await.tokens().scope, "tools:write");
    assert_error(&client.refresh(&web, json!({})).await, 400, "invalid_grant");
}

#[tokio::test]
async fn a_block_ends_access_at_once_and_lifting_it_revives_no_token() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    let bobs = fixture.sign_in("bob", json!({})).await;
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    add_block(&fixture.deployment, "user", "alice").await;
    assert_ne!(fixture.call(&tokens, "open").await, "ok");
    assert_eq!(fixture.call(&bobs, "read").await, "ok");
    let path = fixture.client.authorize_path(json!({}));
    let back = fixture
        .authorize(&mut fixture.browser(), &path, "alice")
        .await;
    assert_redirected_error(&back, "access_denied");

    let who = json!({ "kind": "user", "name": "alice" });
    let lifted = fixture.deployment.admin().post("blocks/remove", who).await;
    assert_eq!(lifted.status, 200, "{lifted:?}");
    fixture.until_refused(&tokens).await;
    assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
    assert_eq!(fixture.revocation_causes().await, ["blocked"]);
    fixture.sign_in("alice", json!({})).await;
}

#[tokio::test]
async fn a_blocked_client_can_neither_call_nor_refresh() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    add_block(&fixture.deployment, "agent", "http://localhost").await;
    assert_eq!(fixture.call(&tokens, "read").await, "policy_denied");
    assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
}
