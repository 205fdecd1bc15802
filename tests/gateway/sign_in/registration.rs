//! Dynamic registration, and where a registered client's code may go.

use super::*;

async fn register(fixture: &SignInFixture, metadata: Value) -> TestResponse {
    let url = format!("{}/oauth/register", fixture.client.origin);
    http().post(url).json(&metadata).fetch().await
}

#[tokio::test]
async fn nothing_is_stored_until_the_provider_has_named_a_person() {
    let fixture = start().await;
    let deployment = &fixture.deployment;
    let store = rusqlite::Connection::open(deployment.env.path("state/store.sqlite")).unwrap();
    // This changes whenever another connection has written to the file.
    let version = || -> i64 {
        store
            .query_row("PRAGMA data_version", [], |row| row.get(0))
            .unwrap()
    };
    let before = version();
    for _ in 0..20 {
        let path = fixture
            .register(&[REDIRECT_URI])
            .await
            .authorize_path(json!({}));
        fixture.browser().text(&path).await;
        fixture.browser().allow(&path).await.location();
    }
    assert_eq!(version(), before);
    assert!(!deployment.env.trail_text().contains("Test client"));
    fixture.sign_in("alice", json!({})).await;
    assert_ne!(version(), before);
}

#[tokio::test]
async fn a_registration_keeps_the_permitted_redirect_uris_and_gets_no_secret() {
    let fixture = start_with(list_web_redirect).await;
    let metadata = json!({
        "redirect_uris": ["https://unlisted.test/callback", WEB_REDIRECT_URI, 7, REDIRECT_URI],
        "token_endpoint_auth_method": "client_secret_post",
        "grant_types": ["authorization_code", "unknown"],
    });
    assert_has(
        &register(&fixture, metadata).await.json(),
        json!({
            "redirect_uris": [WEB_REDIRECT_URI, REDIRECT_URI],
            "client_name": "Unnamed client",
            "client_secret": null,
            "token_endpoint_auth_method": "none",
        }),
    );
    for uri in [
        "https://client.test/callback/",
        "https://client.test/callback?next=1",
        "https://CLIENT.test/callback",
        "http://localhost.client.test/",
        "http://localhost@client.test/",
        "http://user@localhost/",
        "http://localhost/#fragment",
        "javascript://localhost/%0aalert(1)",
    ] {
        let response = register(&fixture, json!({ "redirect_uris": [uri] })).await;
        assert_error(&response, 400, "invalid_redirect_uri");
    }
    assert_error(
        &register(&fixture, json!([])).await,
        400,
        "invalid_client_metadata",
    );
}

#[tokio::test]
async fn the_port_of_a_loopback_redirect_is_not_compared() {
    let fixture = start().await;
    for (registered, used) in [
        (
            "http://localhost:8787/callback",
            "http://localhost:50001/callback",
        ),
        (
            "http://localhost/callback",
            "http://localhost:50002/callback",
        ),
        ("http://127.0.0.1:33418/", "http://127.0.0.1:50003/"),
        (
            "http://[::1]:1/callback?tab=2",
            "http://[::1]:50004/callback?tab=2",
        ),
    ] {
        let client = fixture.register(&[registered]).await;
        let path = client.authorize_path(json!({ "redirect_uri": used }));
        let back = fixture
            .authorize(&mut fixture.browser(), &path, "alice")
            .await;
        assert!(back.location().starts_with(used), "{back:?}");
        let code = &query_of(back.location())["code"];
        client
            .redeem(code, json!({ "redirect_uri": used }))
            .await
            .tokens();
    }
}

#[tokio::test]
async fn a_browser_is_never_sent_to_an_address_that_is_not_registered_and_permitted() {
    let fixture = start_with(list_web_redirect).await;
    for (changes, text) in [
        (
            json!({ "redirect_uri": "https://unlisted.test/" }),
            "redirect URI https://unlisted.test/ is not allowed",
        ),
        (
            json!({ "redirect_uri": WEB_REDIRECT_URI }),
            "has not registered",
        ),
        (
            json!({ "redirect_uri": "http://127.0.0.1:33418/other" }),
            "has not registered",
        ),
        (
            json!({ "redirect_uri": "http://localhost:33418/callback" }),
            "has not registered",
        ),
        (json!({ "client_id": "made-up" }), "is not registered here"),
    ] {
        // The request has a second fault, of a kind that is otherwise sent to the client.
        let path = fixture
            .client
            .authorize_path(merged(changes, &json!({ "response_type": "token" })));
        assert_page(&fixture.browser().get(&path).await, 400, text);
        assert_page(&fixture.browser().allow(&path).await, 400, text);
    }
}

#[tokio::test]
async fn an_applications_own_scheme_can_be_listed() {
    let uris = [
        "app://client.test/callback",
        "app://localhost/callback",
        "test.client:/callback",
    ];
    let fixture = start_with(|config| config["sign_in"]["redirect_uris"] = json!(uris)).await;
    let client = fixture.register(&uris).await;
    for uri in uris {
        let path = client.authorize_path(json!({ "redirect_uri": uri }));
        assert_says(&fixture.browser().text(&path).await, &[uri]);
        let back = fixture
            .authorize(&mut fixture.browser(), &path, "alice")
            .await;
        assert!(
            back.location().starts_with(&format!("{uri}?code=")),
            "{back:?}"
        );
    }
}

#[tokio::test]
async fn rules_see_where_the_code_went_and_not_the_clients_name() {
    let policy = format!(
        "rules:
  - {{ name: web, effect: allow, tools: [web], when: {{ caller.client: {{ eq: '{WEB_REDIRECT_URI}' }} }} }}
  - {{ name: local, effect: allow, tools: [local], when: {{ caller.agent: {{ eq: 'http://localhost' }} }} }}"
    );
    let fixture = SignInFixture::start(Store::Sqlite, &policy, |env| {
        list_web_redirect(&mut env.config)
    })
    .await;
    let client = fixture.register(&[REDIRECT_URI, WEB_REDIRECT_URI]).await;
    for (uri, allowed, denied) in [
        (REDIRECT_URI, "local", "web"),
        (WEB_REDIRECT_URI, "web", "local"),
    ] {
        let code = fixture
            .code_for(&client, "alice", json!({ "redirect_uri": uri }))
            .await;
        let tokens = client.redeem(&code, json!({})).await.tokens();
        assert_eq!(fixture.call(&tokens, allowed).await, "ok");
        assert_eq!(fixture.call(&tokens, denied).await, "policy_denied");
    }
}
