//! The consent page, and the browser's way through the provider.

use super::*;

#[tokio::test]
async fn consent_is_asked_for_each_client_and_shows_where_the_code_goes() {
    let fixture = start_with(list_web_redirect).await;
    let mut browser = fixture.browser();
    let path = fixture.client.authorize_path(json!({}));
    assert_says(
        &browser.text(&path).await,
        &["Test client", REDIRECT_URI, "a program on this computer"],
    );
    fixture.authorize(&mut browser, &path, "alice").await;
    assert!(browser.is_signed_in().await);

    // Neither that consent nor the session lets another client, or the same one, through unasked.
    let second = fixture.register(&[WEB_REDIRECT_URI]).await;
    let changes = json!({ "redirect_uri": WEB_REDIRECT_URI, "scope": "tools:write", "prompt": "none", "answer": "allow" });
    let page = browser.get(&second.authorize_path(changes)).await;
    assert_page(&page, 200, WEB_REDIRECT_URI);
    assert_says(&page.text(), &["tools:write", RESOURCE, "is not verified"]);
    assert_eq!(page.header("set-cookie"), None);
    assert_eq!(page.header("x-frame-options"), Some("DENY"));
    assert_page(&browser.get(&path).await, 200, "Allow and sign in");
}

#[tokio::test]
async fn a_flow_is_bound_to_the_browser_that_consented() {
    let fixture = start().await;
    let path = fixture.client.authorize_path(json!({}));
    let mut first = fixture.browser();
    let callback = fixture
        .provider
        .sign_in(first.allow(&path).await.location(), "alice");

    let mut second = fixture.browser();
    assert_page(
        &second.open(&callback).await,
        400,
        "began in another browser",
    );
    second.allow(&path).await;
    assert_page(
        &second.open(&callback).await,
        400,
        "began in another browser",
    );
    assert!(fixture.provider_requests().is_empty());

    assert!(query_of(first.open(&callback).await.location()).contains_key("code"));
    assert_page(&first.open(&callback).await, 400, "Start again");
}

#[tokio::test]
async fn a_form_from_another_site_gives_no_consent() {
    let fixture = start().await;
    let path = fixture.client.authorize_path(json!({}));
    let mut browser = fixture.browser();
    for origin in ["https://other.test", "null", "http://gateway.test"] {
        let response = browser
            .post_from(origin, &path, &[("answer", "allow")])
            .await;
        assert_page(&response, 403, "did not come from your console");
    }
    assert!(browser.cookies.is_empty());
}

#[tokio::test]
async fn a_denial_here_or_at_the_provider_goes_to_the_client_and_ends_the_flow() {
    let fixture = start().await;
    let path = fixture.client.authorize_path(json!({}));
    let mut browser = fixture.browser();
    let denied = browser
        .post_from(PUBLIC_URL, &path, &[("answer", "deny")])
        .await;
    assert_redirected_error(&denied, "access_denied");
    assert!(browser.cookies.is_empty());

    let state = &query_of(browser.allow(&path).await.location())["state"];
    let cancelled = browser
        .get(&format!("/callback?error=access_denied&state={state}"))
        .await;
    assert_redirected_error(&cancelled, "access_denied");
    assert!(browser.cookies.is_empty(), "{:?}", browser.cookies);
}

#[tokio::test]
async fn a_clients_own_words_stay_text_and_its_made_up_scopes_are_not_shown() {
    let fixture = start().await;
    let metadata = json!({ "client_name": "<b>Bank</b>", "redirect_uris": [REDIRECT_URI] });
    let request = http().post(format!("{}/oauth/register", fixture.client.origin));
    let id = request.json(&metadata).fetch().await.json()["client_id"].clone();
    let changes = json!({ "client_id": id, "scope": "tools:read approved-by-your-admin" });
    let page = fixture
        .browser()
        .get(&fixture.client.authorize_path(changes))
        .await;
    assert_page(&page, 200, "Let “<b>Bank</b>” act for you?");
    assert!(!page.body.contains("<b>Bank"));
    assert!(!page.text().contains("approved-by"));
}

#[tokio::test]
async fn the_provider_is_asked_for_a_refresh_token_only_when_a_client_signs_in() {
    let fixture = start_with(|config| {
        config["sign_in"]["provider_parameters"] = json!({ "prompt": "consent" });
    })
    .await;
    let mut browser = fixture.browser();
    let for_client = browser
        .allow(&fixture.client.authorize_path(json!({})))
        .await;
    assert_has(
        &json!(query_of(for_client.location())),
        json!({ "scope": "openid profile offline_access", "prompt": "consent", "code_challenge_method": "S256" }),
    );
    for own in ["client-state", &sha256_base64url(VERIFIER)] {
        assert!(!for_client.location().contains(own));
    }
    let for_console = browser.begin("").await;
    assert_has(
        &json!(for_console),
        json!({ "scope": "openid profile", "prompt": null }),
    );
}
