//! The authorization request, and the redemption of its code.

use super::*;

#[tokio::test]
async fn a_code_comes_with_state_and_issuer_and_leads_to_a_call() {
    let fixture = start().await;
    let path = fixture.client.authorize_path(json!({ "state": "a b&c=é" }));
    let back = fixture
        .authorize(&mut fixture.browser(), &path, "alice")
        .await;
    assert!(back.location().starts_with(&format!("{REDIRECT_URI}?")));
    let answer = query_of(back.location());
    assert_eq!(answer["state"], "a b&c=é");
    assert_eq!(answer["iss"], PUBLIC_URL);

    let stated = json!({ "redirect_uri": REDIRECT_URI, "resource": RESOURCE });
    let response = fixture.client.redeem(&answer["code"], stated).await;
    assert_eq!(response.header("cache-control"), Some("no-store"));
    assert_eq!(response.json()["token_type"], "Bearer");
    assert!((590..=600).contains(&response.json()["expires_in"].as_u64().unwrap()));
    assert_eq!(fixture.call(&response.tokens(), "write").await, "ok");
}

#[tokio::test]
async fn only_the_code_flow_with_s256_is_offered() {
    let fixture = start().await;
    for (changes, error) in [
        (
            json!({ "code_challenge_method": "plain" }),
            "invalid_request",
        ),
        (json!({ "code_challenge_method": null }), "invalid_request"),
        (json!({ "code_challenge": null }), "invalid_request"),
        (json!({ "code_challenge": "short" }), "invalid_request"),
        (
            json!({ "response_type": "token" }),
            "unsupported_response_type",
        ),
        (
            json!({ "response_type": "code id_token" }),
            "unsupported_response_type",
        ),
    ] {
        let path = fixture.client.authorize_path(changes);
        assert_redirected_error(&fixture.browser().get(&path).await, error);
        assert_redirected_error(&fixture.browser().allow(&path).await, error);
    }
    for grant_type in ["password", "client_credentials"] {
        let form = json!({ "grant_type": grant_type });
        let response = fixture.client.post("token", form, json!({})).await;
        assert_error(&response, 400, "unsupported_grant_type");
    }
}

#[tokio::test]
async fn a_wrong_request_neither_redeems_a_code_nor_spends_it() {
    let fixture = start().await;
    let other = fixture.register(&[REDIRECT_URI]).await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    for (changes, error) in [
        (
            json!({ "code_verifier": VERIFIER.to_uppercase() }),
            "invalid_grant",
        ),
        (
            json!({ "code_verifier": sha256_base64url(VERIFIER) }),
            "invalid_grant",
        ),
        (json!({ "code_verifier": null }), "invalid_request"),
        (json!({ "client_id": other.id }), "invalid_grant"),
        (json!({ "client_id": null }), "invalid_request"),
        (
            json!({ "redirect_uri": "http://127.0.0.1:1/callback" }),
            "invalid_grant",
        ),
        (json!({ "code": &code[1..] }), "invalid_grant"),
    ] {
        assert_error(&fixture.client.redeem(&code, changes).await, 400, error);
    }
    fixture.client.redeem(&code, json!({})).await.tokens();
}

#[tokio::test]
async fn a_client_may_state_its_id_as_basic_credentials() {
    let fixture = start().await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let form =
        json!({ "grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER });
    let request = http().post(format!("{}/oauth/token", fixture.client.origin));
    let response = request
        .basic_auth(&fixture.client.id, Some(""))
        .form(&form)
        .fetch()
        .await;
    assert_eq!(fixture.call(&response.tokens(), "read").await, "ok");
}

#[tokio::test]
async fn a_code_that_is_redeemed_twice_revokes_its_tokens() {
    let fixture = start().await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let tokens = fixture.client.redeem(&code, json!({})).await.tokens();

    // Whoever has only seen the code cannot end the grant with it.
    let guess = json!({ "code_verifier": VERIFIER.to_uppercase() });
    assert_error(
        &fixture.client.redeem(&code, guess).await,
        400,
        "invalid_grant",
    );
    assert_eq!(fixture.call(&tokens, "read").await, "ok");

    assert_error(
        &fixture.client.redeem(&code, json!({})).await,
        400,
        "invalid_grant",
    );
    fixture.until_refused(&tokens).await;
    assert_error(&fixture.refresh(&tokens).await, 400, "invalid_grant");
    assert_eq!(fixture.revocation_causes().await, ["code_reused"]);
}

#[tokio::test]
async fn a_code_lasts_a_minute_and_an_unfinished_sign_in_ten() {
    let mut fixture = start().await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let mut browser = fixture.browser();
    let to_provider = browser
        .allow(&fixture.client.authorize_path(json!({})))
        .await;
    let callback = fixture.provider.sign_in(to_provider.location(), "alice");

    fixture.restart_later(61).await;
    assert_error(
        &fixture.client.redeem(&code, json!({})).await,
        400,
        "invalid_grant",
    );
    fixture.restart_later(601).await;
    browser.url = fixture.browser().url;
    assert_page(&browser.open(&callback).await, 400, "took too long");
}

#[tokio::test]
async fn a_token_is_bound_to_the_resource_that_was_asked_for() {
    let fixture = start_with(add_other_server).await;
    for resource in [
        json!(null),
        json!(PUBLIC_URL),
        json!("https://elsewhere.test/s/mcp"),
    ] {
        let path = fixture
            .client
            .authorize_path(json!({ "resource": resource }));
        assert_redirected_error(&fixture.browser().get(&path).await, "invalid_target");
    }
    let other = || json!({ "resource": OTHER_RESOURCE });
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    assert_error(
        &fixture.client.redeem(&code, other()).await,
        400,
        "invalid_target",
    );
    let tokens = fixture.client.redeem(&code, json!({})).await.tokens();
    assert_error(
        &fixture.client.refresh(&tokens, other()).await,
        400,
        "invalid_target",
    );

    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    let at_other = |tokens| Agent {
        url: format!("{}/other/mcp", fixture.client.origin),
        ..fixture.agent(tokens)
    };
    let env = &fixture.deployment.env;
    assert_eq!(
        auth_outcome(env, &at_other(&tokens)).await,
        "wrong_audience"
    );
    let for_other = fixture.sign_in("alice", other()).await;
    assert_eq!(at_other(&for_other).call_reason("read").await, "ok");
}

#[tokio::test]
async fn the_only_endpoint_and_the_only_redirect_uri_need_not_be_named() {
    let fixture = start().await;
    let changes = json!({ "resource": null, "redirect_uri": null, "state": null });
    let tokens = fixture.sign_in("alice", changes).await;
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
}

#[tokio::test]
async fn a_parameter_that_comes_twice_is_refused() {
    let fixture = start().await;
    let path = fixture.client.authorize_path(json!({})) + "&redirect_uri=http://localhost/other";
    assert_page(
        &fixture.browser().get(&path).await,
        400,
        "`redirect_uri` came twice",
    );
}
