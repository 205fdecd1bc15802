//! Protected resource metadata, and `WWW-Authenticate` challenges.

use mcp_pep_auth::token::{Metadata, ProtectedResource, RejectionCause};
use serde_json::{Value, json};

const URL: &str = "https://gateway.example/.well-known/oauth-protected-resource/mcp/files";
const ALGORITHMS: &str = "ES256 ES384 ES512 EdDSA Ed25519 RS256 RS384 RS512 PS256 PS384 PS512";

fn metadata(edit: impl FnOnce(&mut ProtectedResource<'_>)) -> Metadata {
    let mut resource = ProtectedResource {
        name: "files",
        path: "/files",
        issuers: &["https://issuer.example".into()],
        scopes_supported: None,
        policy_scopes: vec!["read", "write"],
        scope_prefix: "api/".into(),
        requires_dpop: false,
    };
    edit(&mut resource);
    Metadata::new("https://gateway.example", "/mcp", &resource)
}

fn document(metadata: &Metadata) -> Value {
    serde_json::from_slice(&metadata.document).unwrap()
}

#[test]
fn the_document_describes_the_endpoint() {
    let expected = json!({
        "resource": "https://gateway.example/mcp/files",
        "resource_name": "files",
        "authorization_servers": ["https://issuer.example"],
        "bearer_methods_supported": ["header"],
        "dpop_signing_alg_values_supported": ALGORITHMS.split(' ').collect::<Vec<_>>(),
        "scopes_supported": ["api/read", "api/write"],
    });
    assert_eq!(document(&metadata(|_| {})), expected);
}

#[test]
fn more_than_100_policy_scopes_are_not_listed() {
    for (count, is_listed) in [(100, true), (101, false)] {
        let metadata = metadata(|resource| resource.policy_scopes = vec!["read"; count]);
        assert_eq!(
            document(&metadata).get("scopes_supported").is_some(),
            is_listed
        );
    }
}

#[test]
fn a_challenge_has_an_error_only_if_a_token_came() {
    let metadata = metadata(|resource| resource.scopes_supported = Some(vec!["base".into()]));
    let rest = format!(r#"scope="api/base", resource_metadata="{URL}""#);
    assert_eq!(
        metadata.challenge(RejectionCause::NoToken, false),
        format!("Bearer {rest}")
    );
    assert_eq!(
        metadata.challenge(RejectionCause::Expired, false),
        format!(
            r#"Bearer error="invalid_token", error_description="The token has expired.", {rest}"#
        )
    );
    let challenge = metadata.challenge(RejectionCause::BadProof, true);
    assert!(
        challenge.starts_with(r#"DPoP error="invalid_dpop_proof", "#),
        "{challenge}"
    );
}

#[test]
fn an_endpoint_that_requires_dpop_says_so() {
    let metadata = metadata(|resource| resource.requires_dpop = true);
    assert_eq!(
        document(&metadata)["dpop_bound_access_tokens_required"],
        true
    );
    assert_eq!(
        metadata.step_up(&["a".into(), "b".into()], &[], false),
        format!(
            r#"DPoP error="insufficient_scope", scope="api/a api/b", resource_metadata="{URL}", algs="{ALGORITHMS}""#
        )
    );
}
