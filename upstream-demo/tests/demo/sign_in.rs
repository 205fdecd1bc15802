//! The demo issuer's sign-in flow.

use std::collections::HashMap;

use mcp_pep_upstream_demo::{DemoIssuer, SIGN_IN_CLIENT};
use reqwest::{Client, Response, redirect::Policy};
use serde_json::{Value, json};
use url::Url;

use crate::support::loopback;

// The example in RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
const BACK: &str = "http://127.0.0.1:8080/console/callback";

fn browser() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(Policy::none())
        .build()
        .unwrap()
}

async fn pick(issuer: &DemoIssuer, change: Option<(&str, &str)>) -> Response {
    let mut query = HashMap::from([
        ("response_type", "code"),
        ("client_id", SIGN_IN_CLIENT),
        ("redirect_uri", BACK),
        ("state", "a state"),
        ("nonce", "a nonce"),
        ("code_challenge", CHALLENGE),
        ("code_challenge_method", "S256"),
    ]);
    query.extend(change);
    let url = Url::parse_with_params(&format!("{}/authorize", issuer.url()), query).unwrap();
    browser()
        .post(url)
        .form(&[("user", "synthetic-manager")])
        .send()
        .await
        .unwrap()
}

async fn code(issuer: &DemoIssuer) -> String {
    let back = Url::parse(
        pick(issuer, None).await.headers()["location"]
            .to_str()
            .unwrap(),
    )
    .unwrap();
    let query: HashMap<_, _> = back.query_pairs().into_owned().collect();
    assert!(back.as_str().starts_with(BACK));
    assert_eq!(query["state"], "a state");
    query["code"].clone()
}

async fn redeem(issuer: &DemoIssuer, code: &str, verifier: &str, back: &str) -> Value {
    let form = [
        ("grant_type", "authorization_code"),
        ("client_id", SIGN_IN_CLIENT),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", back),
    ];
    browser()
        .post(format!("{}/token", issuer.url()))
        .form(&form)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_code_gives_one_id_token() {
    let issuer = DemoIssuer::start(loopback().await, Vec::new()).unwrap();
    let code = code(&issuer).await;
    let tokens = redeem(&issuer, &code, VERIFIER, BACK).await;
    let claims =
        crate::issuer::verified_claims(&issuer, tokens["id_token"].as_str().unwrap()).await;
    assert_eq!(
        json!([
            claims["aud"],
            claims["sub"],
            claims["roles"],
            claims["nonce"]
        ]),
        json!([
            SIGN_IN_CLIENT,
            "synthetic-manager",
            ["finance-manager"],
            "a nonce"
        ])
    );
    assert_eq!(
        redeem(&issuer, &code, VERIFIER, BACK).await["error"],
        "invalid_grant"
    );
}

#[tokio::test]
async fn a_code_needs_its_verifier_and_its_redirect_uri() {
    let issuer = DemoIssuer::start(loopback().await, Vec::new()).unwrap();
    for (verifier, back) in [
        (CHALLENGE, BACK),
        ("", BACK),
        (VERIFIER, "http://127.0.0.1:8080/"),
    ] {
        assert_eq!(
            redeem(&issuer, &code(&issuer).await, verifier, back).await["error"],
            "invalid_grant"
        );
    }
}

#[tokio::test]
async fn a_bad_request_is_sent_nowhere() {
    let issuer = DemoIssuer::start(loopback().await, Vec::new()).unwrap();
    for change in [
        ("redirect_uri", "https://elsewhere.test/"),
        ("client_id", "other"),
        ("code_challenge", ""),
        ("code_challenge_method", "plain"),
        ("response_type", "token"),
    ] {
        assert_eq!(
            pick(&issuer, Some(change)).await.status(),
            400,
            "{change:?}"
        );
    }
}
