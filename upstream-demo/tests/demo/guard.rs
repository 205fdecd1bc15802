//! The demo servers' check of bearer tokens.

use std::sync::Arc;

use aws_lc_rs::{
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_SHA256},
};
use axum::{Json, Router, http::StatusCode, routing::get};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_pep_upstream_demo::{DemoIssuer, DemoServer, Domain};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Deployment, http_client, initialize, loopback, server_trusting, valid_claims,
};

async fn assert_accepted(server: &DemoServer, token: &str) {
    assert_eq!(
        initialize(server.url())
            .bearer_auth(token)
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}

async fn assert_refused(server: &DemoServer, token: &str, reason: &str) {
    let answer = initialize(server.url())
        .bearer_auth(token)
        .send()
        .await
        .unwrap();
    assert_eq!(answer.status(), 401, "{reason}");
    assert_eq!(
        answer.headers()["www-authenticate"],
        r#"Bearer realm="upstream-demo", error="invalid_token""#
    );
    let body = answer.text().await.unwrap();
    assert!(body.contains(reason), "expected {reason}: {body}");
}

#[tokio::test]
async fn every_method_needs_a_token() {
    let deployment = Deployment::start(Domain::Health).await;
    for method in [Method::POST, Method::GET, Method::DELETE] {
        let answer = http_client()
            .request(method, deployment.server.url())
            .send()
            .await
            .unwrap();
        assert_eq!(answer.status(), 401);
        assert_eq!(
            answer.headers()["www-authenticate"],
            r#"Bearer realm="upstream-demo""#
        );
    }
}

#[tokio::test]
async fn remembers_only_accepted_claims() {
    let deployment = Deployment::start(Domain::Health).await;
    let Deployment { issuer, server } = &deployment;
    assert_eq!(server.last_claims(), None);
    let claims = deployment.claims();
    assert_accepted(server, &issuer.sign(&claims).unwrap()).await;

    let now = jsonwebtoken::get_current_timestamp();
    for (claim, value, reason) in [
        ("aud", json!("http://other.test/mcp"), "InvalidAudience"),
        ("iss", json!("http://other.test"), "InvalidIssuer"),
        ("exp", json!(now - 30), "ExpiredSignature"),
        ("nbf", json!(now + 3600), "ImmatureSignature"),
    ] {
        let mut wrong = claims.clone();
        wrong[claim] = value;
        assert_refused(server, &issuer.sign(&wrong).unwrap(), reason).await;
    }
    for claim in ["aud", "iss", "exp"] {
        let mut lacking = claims.clone();
        lacking.as_object_mut().unwrap().remove(claim);
        assert_refused(
            server,
            &issuer.sign(&lacking).unwrap(),
            &format!("required claim: {claim}"),
        )
        .await;
    }
    assert_eq!(server.last_claims(), Some(claims));
}

#[tokio::test]
async fn refuses_what_its_issuer_did_not_sign() {
    let deployment = Deployment::start(Domain::Health).await;
    let server = &deployment.server;
    let claims = deployment.claims();
    let stranger = DemoIssuer::start(loopback().await, Vec::new())
        .unwrap()
        .sign(&claims)
        .unwrap();
    assert_refused(server, &stranger, "no trusted key").await;

    let token = deployment.token();
    let (signed_part, _) = token.rsplit_once('.').unwrap();
    let (_, wrong_signature) = stranger.rsplit_once('.').unwrap();
    assert_refused(
        server,
        &format!("{signed_part}.{wrong_signature}"),
        "InvalidSignature",
    )
    .await;

    let mut header = Header::new(Algorithm::HS256);
    header.kid = jsonwebtoken::decode_header(&token).unwrap().kid;
    let hmac = jsonwebtoken::encode(
        &header,
        &claims,
        &EncodingKey::from_secret(&[7; 32]).unwrap(),
    )
    .unwrap();
    assert_refused(server, &hmac, "only ES256 and RS256").await;

    let unsigned = format!(
        "{}.{}.",
        encode(&json!({ "alg": "none", "kid": header.kid })),
        encode(&claims)
    );
    assert_refused(server, &unsigned, "not valid").await;
    assert_refused(server, "not-a-token", "not valid").await;
    assert_eq!(server.last_claims(), None);
}

#[tokio::test]
async fn follows_an_rsa_key_set_that_comes_late_and_rotates() {
    let published = Arc::new(Mutex::new(None::<Value>));
    let source = Arc::clone(&published);
    let key_set = move || async move {
        source
            .lock()
            .as_ref()
            .map(|key| Json(json!({ "keys": [key] })))
            .ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let listener = loopback().await;
    let issuer = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/jwks", get(key_set))).into_future());
    let server = server_trusting(Domain::Finance, &issuer).await;
    let claims = valid_claims(&issuer, server.url());
    let (old_key, old_token) = rs256("old", &claims);
    let (new_key, new_token) = rs256("new", &claims);

    assert_refused(&server, &old_token, "key set is unavailable").await;
    *published.lock() = Some(old_key);
    assert_accepted(&server, &old_token).await;
    *published.lock() = None;
    assert_refused(&server, &new_token, "key set is unavailable").await;
    assert_accepted(&server, &old_token).await;
    *published.lock() = Some(new_key);
    assert_accepted(&server, &new_token).await;
    assert_refused(&server, &old_token, "no trusted key").await;
}

/// A new public key as a JWK, and a token signed with it.
fn rs256(kid: &str, claims: &Value) -> (Value, String) {
    let pair = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let message = format!(
        "{}.{}",
        encode(&json!({ "alg": "RS256", "kid": kid })),
        encode(claims)
    );
    let mut signature = vec![0; pair.public_modulus_len()];
    pair.sign(
        &RSA_PKCS1_SHA256,
        &aws_lc_rs::rand::SystemRandom::new(),
        message.as_bytes(),
        &mut signature,
    )
    .unwrap();
    let public = pair.public_key();
    let jwk = json!({
        "kty": "RSA",
        "kid": kid,
        "n": URL_SAFE_NO_PAD.encode(public.modulus().big_endian_without_leading_zero()),
        "e": URL_SAFE_NO_PAD.encode(public.exponent().big_endian_without_leading_zero()),
    });
    (
        jwk,
        format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)),
    )
}

fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(part.to_string())
}
