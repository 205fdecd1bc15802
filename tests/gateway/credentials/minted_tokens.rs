//! The token that the gateway shows an upstream.

use std::os::unix::fs::PermissionsExt;

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use crate::support::*;

/// Checks the last token as an upstream would.
async fn verify_last_token(env: &TestEnv, gateway: &GatewayProcess, audience: &str) -> Value {
    let token = &last_token(&env.upstream);
    let published = gateway.get("/.well-known/jwks.json").await.json();
    assert_eq!(published["keys"][0].get("d"), None);
    let keys: JwkSet = serde_json::from_value(published).unwrap();
    let header = jsonwebtoken::decode_header(token).unwrap();
    assert_eq!(header.typ.as_deref(), Some("at+jwt"));
    let key = DecodingKey::from_jwk(keys.find(&header.kid.unwrap()).unwrap()).unwrap();
    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_issuer(&[PUBLIC_URL]);
    validation.set_audience(&[audience]);
    jsonwebtoken::decode(token, &key, &validation)
        .unwrap()
        .claims
}

#[tokio::test]
async fn it_names_the_caller_and_nothing_else_of_the_callers_token() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let shared =
        json!({ "act": { "sub": "bot" }, "scope": "a b", "patient": "p-001", "encounter": "e-1" });
    env.agent(
        &gateway,
        merged(
            shared.clone(),
            &json!({ "email": "synthetic@example.test" }),
        ),
    )
    .call_reason("t")
    .await;
    let audience = format!("{}/mcp", env.upstream.origin);
    let claims = verify_last_token(&env, &gateway, &audience).await;
    assert!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap() <= 300);
    let expected =
        json!({ "iss": PUBLIC_URL, "aud": audience, "sub": "user-1", "client_id": "client-1" });
    assert_eq!(
        merged(claims, &json!({ "exp": null, "iat": null, "jti": null })),
        merged(expected, &shared)
    );
}

#[tokio::test]
async fn it_is_kept_for_one_token_and_never_outlives_it() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let expiry = now() + 200;
    let agent = env.agent(&gateway, json!({ "exp": expiry, "scope": "wide" }));
    for agent in [
        &agent,
        &env.agent(&gateway, json!({ "scope": "narrow" })),
        &agent,
    ] {
        assert_eq!(agent.call_reason("t").await, "ok");
    }
    let received = env.upstream.received_requests();
    assert_eq!(
        received[0].header("authorization"),
        received[2].header("authorization")
    );
    assert_eq!(
        (&received[0].claims()["exp"], &received[1].claims()["scope"]),
        (&json!(expiry), &json!("narrow"))
    );
}

#[tokio::test]
async fn its_key_is_private_and_outlives_a_restart() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.agent(&gateway, json!({})).call_reason("t").await;
    assert_eq!(
        env.path("state/keys.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    drop(gateway);
    let claims = verify_last_token(
        &env,
        &env.start().await,
        &format!("{}/mcp", env.upstream.origin),
    )
    .await;
    assert_eq!(claims["sub"], "user-1");

    env.write("state/keys.json", "{");
    assert_eq!(env.run(&["run"]).await.code, Some(1));
    assert_eq!(
        std::fs::read(env.path("state/keys.json")).unwrap(),
        b"{",
        "a damaged key is not replaced"
    );
}

#[tokio::test]
async fn the_credential_can_be_shaped_or_left_out() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["credential"] =
        json!({ "mint": { "audience": "api://notes", "scopes": ["x"] } });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({ "scope": "a" }));
    agent.call_reason("t").await;
    assert_eq!(
        verify_last_token(&env, &gateway, "api://notes").await["scope"],
        "x"
    );

    env.config["servers"]["s"]["credential"] = json!("none");
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("t").await, "ok");
    assert_eq!(env.upstream.last().header("authorization"), None);
}
