//! The demo issuer and its client credentials grant.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use mcp_pep_upstream_demo::{DemoClient, DemoIssuer};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{http_client, loopback};

const AUDIENCE: &str = "http://gateway.test/health/mcp";
const GRANT: (&str, &str) = ("grant_type", "client_credentials");
const RESOURCE: (&str, &str) = ("resource", AUDIENCE);
const ID: (&str, &str) = ("client_id", "tutor");
const SECRET: (&str, &str) = ("client_secret", "a secret:1");

async fn start() -> DemoIssuer {
    let claims = json!({ "sub": "synthetic-student", "patient": "p-001", "iss": "never used" });
    let tutor = DemoClient {
        id: ID.1.into(),
        secret: SECRET.1.into(),
        scopes: vec!["read".into(), "write".into()],
        claims: claims.as_object().unwrap().clone(),
    };
    DemoIssuer::start(loopback().await, vec![tutor]).unwrap()
}

async fn get_json(url: &str) -> Value {
    http_client()
        .get(url)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .json()
        .await
        .unwrap()
}

fn token_request(issuer: &DemoIssuer, form: &[(&str, &str)]) -> RequestBuilder {
    http_client()
        .post(format!("{}/token", issuer.url()))
        .form(form)
}

/// The token's claims, once its signature verifies with the published key set.
pub(crate) async fn verified_claims(issuer: &DemoIssuer, token: &str) -> Value {
    let keys: JwkSet =
        serde_json::from_value(get_json(&format!("{}/jwks", issuer.url())).await).unwrap();
    let key = keys
        .find(&jsonwebtoken::decode_header(token).unwrap().kid.unwrap())
        .unwrap();
    let mut validation = Validation::new(Algorithm::ES256);
    validation.required_spec_claims.clear();
    validation.validate_aud = false;
    jsonwebtoken::decode(token, &DecodingKey::from_jwk(key).unwrap(), &validation)
        .unwrap()
        .claims
}

async fn granted_claims(issuer: &DemoIssuer, request: RequestBuilder) -> Value {
    let answer = request.send().await.unwrap();
    assert_eq!(answer.status(), 200);
    assert_eq!(answer.headers()["cache-control"], "no-store");
    let body: Value = answer.json().await.unwrap();
    let claims = verified_claims(issuer, body["access_token"].as_str().unwrap()).await;
    assert_eq!(
        (&body["token_type"], &body["expires_in"]),
        (&json!("Bearer"), &json!(8 * 3600))
    );
    assert_eq!(body["scope"], claims["scope"]);
    claims
}

#[tokio::test]
async fn discovery_leads_to_a_public_key() {
    let issuer = start().await;
    for name in ["openid-configuration", "oauth-authorization-server"] {
        let metadata = get_json(&format!("{}/.well-known/{name}", issuer.url())).await;
        assert_eq!(metadata["issuer"], issuer.url());
        assert_eq!(
            metadata["token_endpoint"],
            format!("{}/token", issuer.url())
        );
        let key = &get_json(metadata["jwks_uri"].as_str().unwrap()).await["keys"][0];
        assert_eq!(
            (&key["alg"], &key["crv"], key.get("d")),
            (&json!("ES256"), &json!("P-256"), None)
        );
    }
}

#[tokio::test]
async fn grants_the_requested_scope_with_basic_authentication() {
    let issuer = start().await;
    let request = token_request(&issuer, &[GRANT, RESOURCE, ("scope", "read")]);
    let claims = granted_claims(&issuer, request.basic_auth("tutor", Some("a+secret%3A1"))).await;
    for (claim, expected) in [
        ("iss", issuer.url()),
        ("aud", AUDIENCE),
        ("sub", "synthetic-student"),
        ("client_id", "tutor"),
        ("scope", "read"),
        ("patient", "p-001"),
    ] {
        assert_eq!(claims[claim], expected);
    }
    assert_eq!(claims["exp"], claims["iat"].as_u64().unwrap() + 8 * 3600);
}

#[tokio::test]
async fn grants_all_scopes_and_several_resources_with_form_authentication() {
    let issuer = start().await;
    let request = token_request(
        &issuer,
        &[GRANT, ID, SECRET, RESOURCE, ("resource", "urn:demo:other")],
    );
    let claims = granted_claims(&issuer, request).await;
    assert_eq!(claims["scope"], "read write");
    assert_eq!(claims["aud"], json!([AUDIENCE, "urn:demo:other"]));
}

#[tokio::test]
async fn refuses_with_oauth_errors() {
    let issuer = start().await;
    let form = |form: &[(&str, &str)]| token_request(&issuer, form);
    for (request, status, error) in [
        (form(&[GRANT, RESOURCE, ID]), 401, "invalid_client"),
        (
            form(&[GRANT, RESOURCE, ID, ("client_secret", "wrong")]),
            401,
            "invalid_client",
        ),
        (
            form(&[GRANT, RESOURCE, ("client_id", "other"), SECRET]),
            401,
            "invalid_client",
        ),
        (
            form(&[GRANT, RESOURCE]).basic_auth("tutor", Some("wrong")),
            401,
            "invalid_client",
        ),
        (
            form(&[GRANT, RESOURCE, ID, SECRET]).basic_auth("tutor", Some(SECRET.1)),
            400,
            "invalid_request",
        ),
        (form(&[RESOURCE, ID, SECRET]), 400, "invalid_request"),
        (
            form(&[GRANT, GRANT, RESOURCE, ID, SECRET]),
            400,
            "invalid_request",
        ),
        (
            http_client()
                .post(format!("{}/token", issuer.url()))
                .json(&json!({})),
            400,
            "invalid_request",
        ),
        (
            form(&[("grant_type", "password"), RESOURCE, ID, SECRET]),
            400,
            "unsupported_grant_type",
        ),
        (
            form(&[GRANT, RESOURCE, ID, SECRET, ("scope", "read admin")]),
            400,
            "invalid_scope",
        ),
        (form(&[GRANT, ID, SECRET]), 400, "invalid_target"),
        (
            form(&[GRANT, ID, SECRET, ("resource", "/health/mcp")]),
            400,
            "invalid_target",
        ),
        (
            form(&[GRANT, ID, SECRET, ("resource", "http://gateway.test/#part")]),
            400,
            "invalid_target",
        ),
    ] {
        let answer = request.send().await.unwrap();
        assert_eq!(answer.status(), status, "{error}");
        assert_eq!(
            answer.headers().contains_key("www-authenticate"),
            status == 401
        );
        assert_eq!(answer.json::<Value>().await.unwrap()["error"], error);
    }
}

#[tokio::test]
async fn signs_exactly_the_given_claims() {
    let issuer = start().await;
    let claims = json!({ "act": { "sub": "agent" } });
    assert_eq!(
        verified_claims(&issuer, &issuer.sign(&claims).unwrap()).await,
        claims
    );
}
