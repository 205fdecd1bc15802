//! OAuth client authentication, and the limits of the HTTP client.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_pep_auth::oauth::{ClientAuthentication, HttpClient, OAuthClient};
use mcp_pep_auth::outgoing::ProxySetting;

use crate::mock_server::{MockServer, Request};
use crate::support::{client_tls, is_signed_by, jwt_part, signer};

/// Posts a form to the mock's token endpoint, and returns the request that arrived.
async fn post(server: &MockServer, client: &OAuthClient) -> Request {
    server.respond("/token", 400, "refused");
    let http = HttpClient::new(client_tls(), ProxySetting::Direct);
    let (status, body) = client
        .post(&http, &server.url("/token"), vec![("scope", "a b")])
        .await
        .unwrap();
    assert_eq!(status, 400);
    assert_eq!(body, b"refused");
    let request = server.requests().pop().unwrap();
    assert_eq!(request.method, "POST");
    assert_eq!(request.headers["accept"], "application/json");
    request
}

fn client(authentication: ClientAuthentication) -> OAuthClient {
    OAuthClient {
        id: "my:app".into(),
        authentication,
    }
}

fn form(pairs: &[(&str, &str)]) -> HashMap<String, String> {
    pairs
        .iter()
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}

#[tokio::test]
async fn a_public_client_sends_only_its_id() {
    let server = MockServer::start().await;
    let request = post(&server, &client(ClientAuthentication::None)).await;
    assert_eq!(
        request.form,
        form(&[("scope", "a b"), ("client_id", "my:app")])
    );
    assert!(!request.headers.contains_key("authorization"));
}

#[tokio::test]
async fn client_secret_basic_form_encodes_the_id_and_the_secret() {
    let server = MockServer::start().await;
    let request = post(&server, &client(ClientAuthentication::Basic("s+ %".into()))).await;
    let expected = format!("Basic {}", BASE64_STANDARD.encode("my%3Aapp:s%2B+%25"));
    assert_eq!(request.headers["authorization"], expected);
    assert_eq!(request.form, form(&[("scope", "a b")]));
}

#[tokio::test]
async fn client_secret_post_sends_the_secret_in_the_form() {
    let server = MockServer::start().await;
    let request = post(&server, &client(ClientAuthentication::Form("s&=".into()))).await;
    assert_eq!(
        request.form,
        form(&[
            ("scope", "a b"),
            ("client_id", "my:app"),
            ("client_secret", "s&=")
        ])
    );
    assert!(!request.headers.contains_key("authorization"));
}

#[tokio::test]
async fn private_key_jwt_signs_a_new_assertion_for_each_request() {
    let server = MockServer::start().await;
    let key = signer("ES384", "client-key");
    let jwk = key.jwk.clone();
    let client = client(ClientAuthentication::Assertion {
        signer: Box::new(key),
        audience: None,
    });
    let request = post(&server, &client).await;
    assert_eq!(request.form["client_id"], "my:app");
    assert_eq!(
        request.form["client_assertion_type"],
        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
    );

    let assertion = &request.form["client_assertion"];
    assert!(is_signed_by(assertion, &jwk));
    let claims = jwt_part(assertion, 1);
    assert_eq!(claims["iss"], "my:app");
    assert_eq!(claims["sub"], "my:app");
    assert_eq!(claims["aud"], server.url("/token").as_str());
    assert_eq!(claims["exp"], claims["iat"].as_i64().unwrap() + 60);

    let next = post(&server, &client).await;
    assert_ne!(
        jwt_part(&next.form["client_assertion"], 1)["jti"],
        claims["jti"]
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let server = MockServer::start().await;
    server.respond("/", 307, "");
    let http = HttpClient::new(client_tls(), ProxySetting::Direct);
    let (status, _) = http
        .send(|client| client.get(server.url("/")))
        .await
        .unwrap();
    assert_eq!(status, 307);
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_response_may_be_one_mebibyte_and_no_more() {
    let server = MockServer::start().await;
    let http = HttpClient::new(client_tls(), ProxySetting::Direct);
    let get = async || http.send(|client| client.get(server.url("/"))).await;
    server.respond("/", 200, "x".repeat(1 << 20));
    assert_eq!(get().await.unwrap().1.len(), 1 << 20);
    server.respond("/", 200, "x".repeat((1 << 20) + 1));
    assert_eq!(get().await.unwrap_err(), "the answer is larger than 1 MiB");
}
