//! Discovery, and fetching an issuer's keys.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::issuer::{IssuerConfig, KeyFetchMetrics, KeySet, KeySource};
use mcp_pep_auth::keys::Signer;
use mcp_pep_auth::oauth::HttpClient;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::token::{AuthError, IssuerUnavailable, RejectionCause};
use serde_json::json;

use crate::mock_server::MockServer;
use crate::support::{
    authenticator, claims, client_tls, fixed_issuer, rejection, signer, start_key_set,
};

const OPENID_PATH: &str = "/tenant/.well-known/openid-configuration";
const OAUTH_PATH: &str = "/.well-known/oauth-authorization-server/tenant";

fn discovered_issuer(server: &MockServer) -> IssuerConfig {
    IssuerConfig {
        name: server.url("/tenant").into(),
        source: KeySource::Discovery,
        file_keys: None,
        ..fixed_issuer(&[])
    }
}

fn jwks_issuer(server: &MockServer) -> IssuerConfig {
    IssuerConfig {
        source: KeySource::Url(server.url("/jwks")),
        file_keys: None,
        ..fixed_issuer(&[])
    }
}

fn publish(server: &MockServer, key: &Signer) {
    server.respond("/jwks", 200, json!({ "keys": [key.jwk] }));
}

fn token(key: &Signer) -> Vec<u8> {
    key.sign("JWT", &claims(json!({}))).unwrap().into_bytes()
}

#[tokio::test]
async fn keys_are_found_through_either_discovery_document() {
    for path in [OPENID_PATH, OAUTH_PATH] {
        let server = MockServer::start().await;
        let issuer = discovered_issuer(&server);
        server.respond(
            path,
            200,
            json!({ "issuer": issuer.name, "jwks_uri": server.url("/jwks").as_str() }),
        );
        publish(&server, &signer("ES256", "one"));
        let keys = start_key_set(issuer);
        keys.refetch().await;
        assert_eq!(keys.keys()[0].jwk.id.as_deref(), Some("one"));
    }
}

#[tokio::test]
async fn a_discovery_document_must_name_the_issuer_exactly() {
    let server = MockServer::start().await;
    let issuer = discovered_issuer(&server);
    server.respond(
        OPENID_PATH,
        200,
        json!({ "issuer": format!("{}/", issuer.name) }),
    );
    let error = issuer
        .discover(&HttpClient::new(client_tls(), ProxySetting::Direct))
        .await
        .unwrap_err();
    assert!(error.contains("must exactly match `issuer`"), "{error}");
}

/// `endpoint` only reads the document; it connects to nothing.
#[tokio::test]
async fn a_plain_http_endpoint_needs_a_loopback_issuer_or_allow_http() {
    let server = MockServer::start().await;
    let document = json!({ "jwks_uri": server.url("/jwks").as_str() });
    assert!(
        discovered_issuer(&server)
            .endpoint(&document, "jwks_uri")
            .is_ok()
    );

    let mut remote = fixed_issuer(&[]);
    let error = remote.endpoint(&document, "jwks_uri").unwrap_err();
    assert!(error.ends_with("is not served over https"), "{error}");
    remote.allow_http = true;
    assert!(remote.endpoint(&document, "jwks_uri").is_ok());
}

#[tokio::test]
async fn an_unknown_key_causes_a_fetch_that_withdraws_the_old_key() {
    let server = MockServer::start().await;
    let old = signer("ES256", "old");
    let new = signer("ES256", "new");
    publish(&server, &old);
    let authenticator = authenticator(jwks_issuer(&server));
    let old_token = token(&old);
    let identity = authenticator.verify(&old_token).await.unwrap();

    publish(&server, &new);
    assert!(authenticator.verify(&token(&new)).await.is_ok());
    assert!(!identity.is_valid(Timestamp::now()));
    assert!(authenticator.cached(&old_token, Timestamp::now()).is_none());
    assert_eq!(
        rejection(authenticator.verify(&old_token).await).cause,
        RejectionCause::UnknownKey
    );
}

#[tokio::test]
async fn an_issuer_whose_keys_never_loaded_is_unavailable() {
    let server = MockServer::start().await;
    let result = authenticator(jwks_issuer(&server))
        .verify(&token(&signer("ES256", "one")))
        .await;
    assert!(matches!(
        result,
        Err(AuthError::Unavailable(IssuerUnavailable::Keys))
    ));
}

#[tokio::test]
async fn the_last_good_keys_outlive_an_outage_and_a_reload() {
    let server = MockServer::start().await;
    publish(&server, &signer("ES256", "one"));
    let first = start_key_set(jwks_issuer(&server));
    first.refetch().await;

    server.respond("/jwks", 500, "");
    let config = Arc::new(jwks_issuer(&server));
    let second = KeySet::start(config, Some(&first), KeyFetchMetrics::default());
    second.refetch().await;
    assert!(server.requests().len() >= 2);
    assert!(second.is_ready());
    assert_eq!(second.keys().len(), 1);
}

#[tokio::test]
async fn the_token_file_is_read_for_each_fetch() {
    let server = MockServer::start().await;
    publish(&server, &signer("ES256", "one"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let keys = start_key_set(IssuerConfig {
        token_file: Some(file.path().into()),
        ..jwks_issuer(&server)
    });
    for token in ["first", "second"] {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        keys.refetch().await;
        let request = server.requests().pop().unwrap();
        assert_eq!(request.headers["authorization"], format!("Bearer {token}"));
    }
}
