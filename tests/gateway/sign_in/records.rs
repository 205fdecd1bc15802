//! What the audit trail, the log and the store hold of a sign-in.

use super::*;

#[tokio::test]
async fn a_grants_beginning_and_end_are_in_the_trail() {
    let fixture = start().await;
    let tokens = fixture.sign_in("bob", json!({})).await;
    fixture
        .client
        .post("revoke", json!({ "token": tokens.access }), json!({}))
        .await;
    let env = &fixture.deployment.env;
    let record = async |kind| wait_for_records(env, &["--type", kind], 1).await.remove(0);
    let person = json!({ "issuer": env.issuer.url(), "user": "bob" });
    assert_has(&record("sign_in").await, person.clone());
    let consent = record("consent").await;
    let grant = json!({
        "client": "http://localhost",
        "client_name": "Test client",
        "resource": RESOURCE,
        "scopes": ["tools:read"],
        "grant_id": string_of(&consent["grant_id"]),
    });
    let grant = merged(grant, &person);
    assert_has(&consent, grant.clone());
    assert_has(
        &record("revocation").await,
        merged(grant, &json!({ "cause": "client" })),
    );
    verify_trail(env).await;
}

#[tokio::test]
async fn no_code_or_token_is_in_the_log_the_trail_or_the_store() {
    let mut fixture =
        start_with(|config| config["sign_in"]["client_secret"] = json!("application-secret")).await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let first = fixture.client.redeem(&code, json!({})).await.tokens();
    assert_eq!(fixture.call(&first, "read").await, "ok");
    let second = fixture.refresh(&first).await.tokens();
    let misused = IssuedTokens {
        access: second.refresh.clone().unwrap(),
        ..second.clone()
    };
    fixture.until_refused(&misused).await;
    for status in [503, 400] {
        let body =
            json!({ "error": "invalid_grant", "error_description": "provider-refresh-1 is bad" });
        fixture.provider.state().failure = Some((status, body));
        assert_eq!(fixture.refresh(&second).await.status, status);
    }
    fixture.until_refused(&second).await;

    let stored = fixture.deployment.stored().await;
    let deployment = &mut fixture.deployment;
    stop_cleanly(&mut deployment.gateway).await;
    deployment.gateway.wait_for_log("the grant has ended").await;
    let written = [
        stored,
        deployment.gateway.log(),
        deployment.env.trail_text(),
    ]
    .concat();
    let mut secrets = vec![
        code,
        VERIFIER.into(),
        "application-secret".into(),
        "provider-code-".into(),
    ];
    for tokens in [first, second] {
        secrets.extend([tokens.access, tokens.refresh.unwrap()]);
    }
    for answer in &fixture.provider.state().answers {
        secrets.extend(
            ["access_token", "refresh_token", "id_token"].map(|name| string_of(&answer[name])),
        );
    }
    for secret in secrets {
        // The end is enough, so that a token is found without its prefix too.
        let end = &secret[secret.len().saturating_sub(24)..];
        assert!(!written.contains(end), "{secret}");
    }
}
