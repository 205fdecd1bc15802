//! Verifying opaque tokens by asking their issuer.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::issuer::IntrospectionConfig;
use mcp_pep_auth::keys::Signer;
use mcp_pep_auth::oauth::{ClientAuthentication, OAuthClient};
use mcp_pep_auth::token::{AuthError, Authenticator, IssuerUnavailable, RejectionCause};
use serde_json::json;

use crate::mock_server::MockServer;
use crate::support::{authenticator, claims, fixed_issuer, rejection, signer};

const CACHE_TTL: Duration = Duration::from_secs(600);

fn introspecting(server: &MockServer, signers: &[&Signer]) -> Authenticator {
    let mut issuer = fixed_issuer(signers);
    issuer.introspection = Some(IntrospectionConfig {
        url: Some(server.url("/introspect")),
        client: OAuthClient {
            id: "gateway".into(),
            authentication: ClientAuthentication::None,
        },
        cache: CACHE_TTL,
    });
    authenticator(issuer)
}

#[tokio::test]
async fn an_active_token_is_cached_for_the_configured_time() {
    let server = MockServer::start().await;
    server.respond(
        "/introspect",
        200,
        claims(json!({ "active": true, "exp": null })),
    );
    let authenticator = introspecting(&server, &[]);
    let identity = authenticator.verify(b"opaque").await.unwrap();
    assert_eq!(identity.caller.user, "alice");
    assert_eq!(server.requests()[0].form["token"], "opaque");
    assert!(authenticator.cached(b"opaque", Timestamp::now()).is_some());
    assert!(
        authenticator
            .cached(b"opaque", Timestamp::now() + CACHE_TTL)
            .is_none()
    );
}

#[tokio::test]
async fn each_bad_response_has_its_cause() {
    let server = MockServer::start().await;
    for (changes, cause) in [
        (json!({ "active": false }), RejectionCause::Inactive),
        (json!({ "active": "true" }), RejectionCause::Inactive),
        (
            json!({ "active": true, "iss": "other" }),
            RejectionCause::UnknownIssuer,
        ),
        (
            json!({ "active": true, "aud": "other" }),
            RejectionCause::WrongAudience,
        ),
        (
            json!({ "active": true, "token_type": "refresh_token" }),
            RejectionCause::NotAccessToken,
        ),
    ] {
        server.respond("/introspect", 200, claims(changes.clone()));
        let result = introspecting(&server, &[]).verify(b"opaque").await;
        assert_eq!(rejection(result).cause, cause, "{changes}");
    }
}

#[tokio::test]
async fn a_failing_issuer_is_not_the_tokens_fault() {
    let server = MockServer::start().await;
    for (status, body) in [(500, r#"{"active":true}"#), (200, "{}"), (200, "<html>")] {
        server.respond("/introspect", status, body);
        let result = introspecting(&server, &[]).verify(b"opaque").await;
        assert!(
            matches!(
                result,
                Err(AuthError::Unavailable(IssuerUnavailable::Introspection))
            ),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_jwt_is_introspected_only_at_its_own_issuer_and_only_without_keys() {
    let server = MockServer::start().await;
    server.respond("/introspect", 200, claims(json!({ "active": true })));
    let key = signer("ES256", "one");
    let own = key.sign("JWT", &claims(json!({}))).unwrap();
    let foreign = key.sign("JWT", &claims(json!({ "iss": "other" }))).unwrap();

    assert!(
        introspecting(&server, &[&key])
            .verify(own.as_bytes())
            .await
            .is_ok()
    );
    let keyless = introspecting(&server, &[]);
    assert_eq!(
        rejection(keyless.verify(foreign.as_bytes()).await).cause,
        RejectionCause::UnknownIssuer
    );
    assert!(server.requests().is_empty());

    assert!(keyless.verify(own.as_bytes()).await.is_ok());
    assert_eq!(server.requests().len(), 1);
}

/// Spawning also proves that the future of `verify` is `Send`, which the gateway needs.
#[tokio::test]
async fn concurrent_requests_with_one_token_share_a_token_id() {
    let server = MockServer::start().await;
    server.respond("/introspect", 200, claims(json!({ "active": true })));
    let authenticator = Arc::new(introspecting(&server, &[]));
    let spawn = || {
        let authenticator = authenticator.clone();
        tokio::spawn(async move { authenticator.verify(b"opaque").await.unwrap().token_id })
    };
    let first = spawn();
    let second = spawn();
    assert_eq!(first.await.unwrap(), second.await.unwrap());
}
