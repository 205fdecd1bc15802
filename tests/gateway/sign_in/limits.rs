//! The limits of size and rate on what needs no access token.

use futures_util::future::join_all;
use reqwest::RequestBuilder;

use super::*;

/// Sends a request over and over, and returns the first answer that is a 429.
async fn until_limited(request: RequestBuilder) -> TestResponse {
    eventually("the rate limit", async || {
        let answers = join_all((0..50).map(|_| request.try_clone().unwrap().fetch())).await;
        answers.into_iter().find(|answer| answer.status == 429)
    })
    .await
}

fn refresh_request(fixture: &SignInFixture, token: &str) -> RequestBuilder {
    let form = json!({ "grant_type": "refresh_token", "client_id": fixture.client.id, "refresh_token": token });
    http()
        .post(format!("{}/oauth/token", fixture.client.origin))
        .form(&form)
}

#[tokio::test]
async fn strangers_are_limited_and_a_client_at_their_address_still_refreshes() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    let origin = &fixture.client.origin;
    for request in [
        http()
            .post(format!("{origin}/oauth/register"))
            .json(&json!({})),
        refresh_request(&fixture, "made-up"),
    ] {
        let limited = until_limited(request).await;
        assert_error(&limited, 429, "temporarily_unavailable");
        assert_eq!(limited.header("retry-after"), Some("1"));
    }
    let page = until_limited(http().get(format!("{origin}/console/authorize"))).await;
    assert_page(&page, 429, "too many such requests");
    fixture.refresh(&tokens).await.tokens();
}

#[tokio::test]
async fn returns_from_the_provider_are_limited() {
    let fixture = start().await;
    let mut browser = fixture.browser();
    let state = &browser.begin("").await["state"];
    let request = browser.request(
        reqwest::Method::GET,
        &format!("/callback?code=made-up&state={state}"),
    );
    assert_page(&until_limited(request).await, 429, "too many such requests");
}

#[tokio::test]
async fn a_persons_refreshes_are_limited() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    until_limited(refresh_request(&fixture, tokens.refresh.as_ref().unwrap())).await;
    assert_eq!(fixture.provider_requests().len(), 2);
}

#[tokio::test]
async fn a_revoked_token_cannot_use_up_its_persons_allowance() {
    let fixture = start().await;
    let revoked = fixture.sign_in("alice", json!({})).await.refresh.unwrap();
    let mut tokens = fixture.sign_in("alice", json!({})).await;
    let revocation = http()
        .post(format!("{}/oauth/revoke", fixture.client.origin))
        .form(&json!({ "token": revoked }));
    assert_eq!(revocation.try_clone().unwrap().fetch().await.status, 200);
    for request in [revocation, refresh_request(&fixture, &revoked)] {
        until_limited(request).await;
        for _ in 0..10 {
            tokens = fixture.refresh(&tokens).await.tokens();
        }
    }
}

#[tokio::test]
async fn what_is_too_large_is_refused_with_the_limit() {
    let fixture = start().await;
    for endpoint in ["token", "register", "revoke"] {
        let padding = json!({ "padding": "x".repeat(16 << 10) });
        let response = fixture.client.post(endpoint, padding, json!({})).await;
        assert_error(&response, 400, "invalid_request");
        assert_says(&response.body, &["at most 16 KiB"]);
    }
    let path = fixture
        .client
        .authorize_path(json!({ "state": "s".repeat(1025) }));
    assert_page(
        &fixture.browser().get(&path).await,
        400,
        "at most 1024 bytes",
    );
    fixture
        .sign_in("alice", json!({ "state": "s".repeat(1024) }))
        .await;

    let mut uris = vec![
        format!("http://localhost/{}", "x".repeat(256)),
        format!("http://localhost/{}", "é".repeat(100)),
    ];
    uris.extend((0..20).map(|number| format!("http://localhost/{number}")));
    let metadata = json!({ "client_name": "n".repeat(5000), "redirect_uris": uris });
    let request = http().post(format!("{}/oauth/register", fixture.client.origin));
    let registration = request.json(&metadata).fetch().await.json();
    assert_eq!(registration["redirect_uris"], json!(uris[2..12]));
    assert!(string_of(&registration["client_name"]).len() < 110);
}

#[tokio::test]
async fn unfinished_sign_ins_do_not_fill_a_browser_with_cookies() {
    let fixture = start().await;
    let path = fixture
        .client
        .authorize_path(json!({ "state": "s".repeat(1000) }));
    let mut browser = fixture.browser();
    for _ in 0..20 {
        browser.allow(&path).await;
        let bytes: usize = browser.cookies.values().map(String::len).sum();
        assert!(bytes <= 5000, "{bytes}");
    }
    let back = fixture.authorize(&mut browser, &path, "alice").await;
    assert!(query_of(back.location()).contains_key("code"));
}

#[tokio::test]
async fn a_persons_hundred_and_first_grant_replaces_the_oldest() {
    let fixture = start().await;
    let oldest = fixture.sign_in("alice", json!({})).await;
    let next = fixture.sign_in("alice", json!({})).await;
    for _ in 2..101 {
        fixture.sign_in("alice", json!({})).await;
    }
    assert_error(&fixture.refresh(&oldest).await, 400, "invalid_grant");
    fixture.refresh(&next).await.tokens();
}
