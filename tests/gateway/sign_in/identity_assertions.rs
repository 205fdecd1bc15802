//! The ID-JAG grant.

use super::*;

fn claims(fixture: &SignInFixture, jti: &str, changes: Value) -> Value {
    let usual = json!({
        "iss": fixture.deployment.env.issuer.url(),
        "sub": "alice",
        "roles": ["engineer"],
        "aud": PUBLIC_URL,
        "resource": RESOURCE,
        "client_id": fixture.client.id,
        "scope": "tools:read",
        "jti": jti,
        "iat": now(),
        "exp": now() + 300,
    });
    merged(usual, &changes)
}

fn assertion(fixture: &SignInFixture, jti: &str, changes: Value) -> String {
    let header = json!({ "typ": "oauth-id-jag+jwt" });
    let key = &fixture.deployment.env.issuer.key;
    key.sign_with_header(&header, &claims(fixture, jti, changes))
}

async fn redeem(client: &OAuthClient, assertion: &str, changes: Value) -> TestResponse {
    let form = json!({ "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion });
    client.post("token", form, changes).await
}

#[tokio::test]
async fn an_assertion_gives_one_access_token_on_whichever_replica() {
    let fixture = start().await;
    let replica = fixture.deployment.replica().await;
    let text = assertion(&fixture, "1", json!({}));
    let tokens = redeem(&fixture.client, &text, json!({})).await.tokens();
    assert_eq!(tokens.refresh, None);
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    for origin in [&fixture.client.origin, &replica.origin] {
        let client = OAuthClient {
            origin: origin.clone(),
            ..fixture.client.clone()
        };
        assert_error(
            &redeem(&client, &text, json!({})).await,
            400,
            "invalid_grant",
        );
    }
    let consent = wait_for_records(&fixture.deployment.env, &["--type", "consent"], 1).await;
    let client = sha256_base64url(&fixture.client.id);
    assert_has(
        &consent[0],
        json!({ "user": "alice", "via": "id-jag", "client": client }),
    );
}

#[tokio::test]
async fn an_assertion_for_another_client_audience_or_resource_is_refused() {
    let fixture = start_with(add_other_server).await;
    let other = fixture.register(&[REDIRECT_URI]).await;
    for (changes, error) in [
        (json!({ "client_id": other.id }), "invalid_grant"),
        (json!({ "client_id": null }), "invalid_grant"),
        (json!({ "aud": RESOURCE }), "invalid_grant"),
        (json!({ "aud": null }), "invalid_grant"),
        (
            json!({ "aud": [PUBLIC_URL, "https://other.test"] }),
            "invalid_grant",
        ),
        (json!({ "exp": now() - 1 }), "invalid_grant"),
        (json!({ "exp": now() + 86_400 }), "invalid_grant"),
        (json!({ "jti": null }), "invalid_grant"),
        (
            json!({ "cnf": { "jkt": sha256_base64url("a key") } }),
            "invalid_grant",
        ),
        (json!({ "roles": null }), "invalid_grant"),
        (
            json!({ "resource": "https://other.test/s/mcp" }),
            "invalid_target",
        ),
        (json!({ "resource": null }), "invalid_target"),
    ] {
        let text = assertion(&fixture, "1", changes);
        assert_error(&redeem(&fixture.client, &text, json!({})).await, 400, error);
    }
    let text = assertion(&fixture, "1", json!({}));
    let elsewhere = json!({ "resource": OTHER_RESOURCE });
    assert_error(
        &redeem(&fixture.client, &text, elsewhere).await,
        400,
        "invalid_target",
    );
    redeem(&fixture.client, &text, json!({})).await.tokens();
}

#[tokio::test]
async fn only_the_provider_makes_an_assertion_and_only_with_its_type() {
    let second = Issuer::start().await;
    let fixture = start_with(|config| {
        let provider = config["issuers"][0].clone();
        config["sign_in"]["issuer"] = provider["issuer"].clone();
        config["servers"]["s"]["issuers"] = json!([provider["issuer"], second.url()]);
        config["issuers"] = json!([provider, { "issuer": second.url() }]);
    })
    .await;
    let key = &fixture.deployment.env.issuer.key;
    let id_jag = json!("oauth-id-jag+jwt");
    for (key, typ, changes) in [
        (key, json!("JWT"), json!({})),
        (key, json!("at+jwt"), json!({})),
        (key, json!(null), json!({})),
        (&second.key, id_jag.clone(), json!({})),
        (&second.key, id_jag, json!({ "iss": second.url() })),
    ] {
        let text = key.sign_with_header(&json!({ "typ": typ }), &claims(&fixture, "1", changes));
        assert_error(
            &redeem(&fixture.client, &text, json!({})).await,
            400,
            "invalid_grant",
        );
    }
    redeem(
        &fixture.client,
        &assertion(&fixture, "1", json!({})),
        json!({}),
    )
    .await
    .tokens();
}

#[tokio::test]
async fn a_token_gets_only_scopes_that_the_assertion_names_and_its_roles_give() {
    let fixture = start().await;
    let both = "tools:read tools:write";
    let cases = [
        (json!({ "scope": both }), json!(null), both),
        (
            json!({ "scope": both }),
            json!("tools:write"),
            "tools:write",
        ),
        (
            json!({ "scope": both, "roles": ["viewer"] }),
            json!(null),
            "tools:read",
        ),
        (json!({ "scope": "tools:read" }), json!(both), "tools:read"),
        (json!({ "scope": null }), json!(both), ""),
    ];
    for (number, (changes, asked, granted)) in cases.into_iter().enumerate() {
        let text = assertion(&fixture, &number.to_string(), changes);
        let tokens = redeem(&fixture.client, &text, json!({ "scope": asked }))
            .await
            .tokens();
        assert_eq!(tokens.scope, granted);
    }
    add_block(&fixture.deployment, "user", "alice").await;
    let text = assertion(&fixture, "blocked", json!({}));
    assert_error(
        &redeem(&fixture.client, &text, json!({})).await,
        400,
        "invalid_grant",
    );
}
