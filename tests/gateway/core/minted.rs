//! The token that the gateway shows an upstream.

use std::os::unix::fs::PermissionsExt;

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use crate::support::*;

/// Checks the last token as an upstream would.
async fn verified(world: &World, gateway: &Process, audience: &str) -> Value {
    let seen = world.upstream.last();
    let token = seen
        .header("authorization")
        .unwrap()
        .strip_prefix("Bearer ")
        .unwrap();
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
    let (world, gateway) = serve(ALLOW_ALL).await;
    let shared =
        json!({ "act": { "sub": "bot" }, "scope": "a b", "patient": "p-001", "encounter": "e-1" });
    world
        .agent(
            &gateway,
            merged(
                shared.clone(),
                &json!({ "email": "synthetic@example.test" }),
            ),
        )
        .tries("t")
        .await;
    let audience = format!("{}/mcp", world.upstream.origin);
    let claims = verified(&world, &gateway, &audience).await;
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
    let (world, gateway) = serve(ALLOW_ALL).await;
    let expiry = now() + 200;
    let agent = world.agent(&gateway, json!({ "exp": expiry, "scope": "wide" }));
    for agent in [
        &agent,
        &world.agent(&gateway, json!({ "scope": "narrow" })),
        &agent,
    ] {
        assert_eq!(agent.tries("t").await, "ok");
    }
    let seen = world.upstream.seen();
    assert_eq!(
        seen[0].header("authorization"),
        seen[2].header("authorization")
    );
    assert_eq!(
        (&seen[0].claims()["exp"], &seen[1].claims()["scope"]),
        (&json!(expiry), &json!("narrow"))
    );
}

#[tokio::test]
async fn its_key_is_private_and_outlives_a_restart() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    world.agent(&gateway, json!({})).tries("t").await;
    assert_eq!(
        world
            .path("state/keys.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    drop(gateway);
    let claims = verified(
        &world,
        &world.start().await,
        &format!("{}/mcp", world.upstream.origin),
    )
    .await;
    assert_eq!(claims["sub"], "user-1");

    world.write("state/keys.json", "{");
    assert_eq!(world.run(&["run"]).await.code, Some(1));
    assert_eq!(
        std::fs::read(world.path("state/keys.json")).unwrap(),
        b"{",
        "a damaged key is not replaced"
    );
}

#[tokio::test]
async fn the_credential_can_be_shaped_or_left_out() {
    let mut world = World::new(ALLOW_ALL).await;
    world.config["servers"]["s"]["credential"] =
        json!({ "mint": { "audience": "api://notes", "scopes": ["x"] } });
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({ "scope": "a" }));
    agent.tries("t").await;
    assert_eq!(
        verified(&world, &gateway, "api://notes").await["scope"],
        "x"
    );

    world.config["servers"]["s"]["credential"] = json!("none");
    world.save();
    gateway.reload().await.unwrap();
    assert_eq!(agent.tries("t").await, "ok");
    assert_eq!(world.upstream.last().header("authorization"), None);
}
