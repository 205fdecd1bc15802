//! Tokens that are bound to a DPoP key or to a client certificate.

use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use http::{HeaderMap, Method};
use jiff::Timestamp;
use mcp_pep_auth::jwk::thumbprint;
use mcp_pep_auth::token::{
    Identity, Presentation, Rejection, RejectionCause, Scheme, SingleUseProof,
};
use mcp_pep_common::encoding::{base64, sha256};
use serde_json::{Value, json};

use crate::support::{AUDIENCE, authenticator, claims, fixed_issuer, merged, signer};

const NOW: i64 = 1_800_000_000;

struct ProofKey(Ed25519KeyPair);

impl ProofKey {
    fn new() -> Self {
        Self(Ed25519KeyPair::generate().unwrap())
    }

    fn jwk(&self) -> Value {
        json!({ "kty": "OKP", "crv": "Ed25519", "x": base64(self.0.public_key()) })
    }

    async fn bound_identity(&self) -> Arc<Identity> {
        identity(json!({ "cnf": { "jkt": thumbprint(&self.jwk()) } })).await
    }

    fn proof(&self, identity: &Identity, header_changes: Value, claim_changes: Value) -> String {
        let header = json!({ "typ": "dpop+jwt", "alg": "EdDSA", "jwk": self.jwk() });
        let claims = json!({
            "htm": "POST", "htu": AUDIENCE, "iat": NOW, "jti": "1", "ath": base64(sha256(&identity.token)),
        });
        let header = base64(merged(header, header_changes).to_string());
        let claims = base64(merged(claims, claim_changes).to_string());
        let message = format!("{header}.{claims}");
        format!("{message}.{}", base64(self.0.sign(message.as_bytes())))
    }
}

async fn identity(changes: Value) -> Arc<Identity> {
    let key = signer("ES256", "one");
    let token = key.sign("at+jwt", &claims(changes)).unwrap();
    authenticator(fixed_issuer(&[&key]))
        .verify(token.as_bytes())
        .await
        .unwrap()
}

fn request(scheme: Scheme, headers: &HeaderMap) -> Presentation<'_> {
    Presentation {
        scheme,
        method: &Method::POST,
        url: AUDIENCE,
        headers,
        certificate: None,
        requires_dpop: false,
    }
}

fn check(
    identity: &Identity,
    request: &Presentation<'_>,
) -> Result<Option<SingleUseProof>, Rejection> {
    identity.check_possession(request, Timestamp::from_second(NOW).unwrap())
}

fn check_proofs(identity: &Identity, proofs: &[&str]) -> Result<SingleUseProof, Rejection> {
    let mut headers = HeaderMap::new();
    for proof in proofs {
        headers.append("dpop", proof.parse().unwrap());
    }
    check(identity, &request(Scheme::Dpop, &headers)).map(Option::unwrap)
}

#[tokio::test]
async fn a_valid_proof_is_named_by_its_key_and_jti() {
    let key = ProofKey::new();
    let identity = key.bound_identity().await;
    let expected = base64(sha256(format!("{} 1", thumbprint(&key.jwk()).unwrap())));
    for changes in [
        json!({}),
        json!({ "iat": NOW - 60 }),
        json!({ "iat": NOW + 10 }),
        json!({ "htu": "https://GATEWAY.example:443/files?query#fragment" }),
    ] {
        let proof = key.proof(&identity, json!({}), changes);
        let accepted = check_proofs(&identity, &[&proof]).unwrap();
        assert_eq!(accepted.name, expected);
        assert!(accepted.ttl.as_secs() > 70);
    }
}

#[tokio::test]
async fn each_fault_in_a_proof_is_named() {
    let key = ProofKey::new();
    let identity = key.bound_identity().await;
    let with_header = |changes| key.proof(&identity, changes, json!({}));
    let with_claims = |changes| key.proof(&identity, json!({}), changes);
    for (proof, detail) in [
        (
            with_claims(json!({ "htm": "GET" })),
            "`htm` to be POST, but got GET",
        ),
        (
            with_claims(json!({ "htu": "https://gateway.example/mail" })),
            "`htu`",
        ),
        (with_claims(json!({ "iat": NOW - 61 })), "`iat`"),
        (with_claims(json!({ "iat": NOW + 11 })), "`iat`"),
        (
            with_claims(json!({ "jti": null })),
            "`jti` to be text, but got none",
        ),
        (
            with_claims(json!({ "ath": "other" })),
            "`ath` is not this token's hash",
        ),
        (
            with_claims(json!({ "pad": "x".repeat(8192) })),
            "over 8192 bytes",
        ),
        (with_header(json!({ "typ": null })), "`typ`"),
        (with_header(json!({ "typ": "JWT" })), "`typ`"),
        (with_header(json!({ "jwk": null })), "public key"),
        (
            with_header(json!({ "jwk": merged(key.jwk(), json!({ "d": "AA" })) })),
            "public key",
        ),
        (
            with_header(json!({ "jwk": ProofKey::new().jwk() })),
            "signature is not valid",
        ),
    ] {
        let rejection = check_proofs(&identity, &[&proof]).unwrap_err();
        assert_eq!(rejection.cause, RejectionCause::BadProof);
        assert!(rejection.detail.contains(detail), "{}", rejection.detail);
    }
}

#[tokio::test]
async fn a_request_needs_exactly_one_proof() {
    let key = ProofKey::new();
    let identity = key.bound_identity().await;
    let proof = key.proof(&identity, json!({}), json!({}));
    for count in [0, 2] {
        let rejection = check_proofs(&identity, &vec![proof.as_str(); count]).unwrap_err();
        assert_eq!(
            rejection.detail,
            format!("expected one DPoP header, but got {count}")
        );
    }
}

#[tokio::test]
async fn a_bound_token_is_useless_without_its_key() {
    let identity = ProofKey::new().bound_identity().await;
    let proof = ProofKey::new().proof(&identity, json!({}), json!({}));
    assert_eq!(
        check_proofs(&identity, &[&proof]).unwrap_err().cause,
        RejectionCause::Bound
    );
    let as_bearer = check(&identity, &request(Scheme::Bearer, &HeaderMap::new()));
    assert_eq!(as_bearer.unwrap_err().cause, RejectionCause::Bound);
}

#[tokio::test]
async fn an_unbound_token_passes_only_as_a_bearer_token_where_dpop_is_optional() {
    let identity = identity(json!({})).await;
    let headers = HeaderMap::new();
    let mut bearer = request(Scheme::Bearer, &headers);
    assert!(!identity.is_bound());
    assert!(check(&identity, &bearer).unwrap().is_none());
    bearer.requires_dpop = true;
    assert_eq!(
        check(&identity, &bearer).unwrap_err().cause,
        RejectionCause::Unbound
    );
    assert_eq!(
        check_proofs(&identity, &[]).unwrap_err().cause,
        RejectionCause::Unbound
    );
}

#[tokio::test]
async fn a_certificate_bound_token_needs_that_certificate() {
    let identity = identity(json!({ "cnf": { "x5t#S256": "mine" } })).await;
    assert!(identity.is_bound() && !identity.is_bound_to_key());
    let headers = HeaderMap::new();
    let mut request = request(Scheme::Bearer, &headers);
    for certificate in [None, Some("other")] {
        request.certificate = certificate;
        assert_eq!(
            check(&identity, &request).unwrap_err().cause,
            RejectionCause::Bound
        );
    }
    request.certificate = Some("mine");
    assert!(check(&identity, &request).is_ok());
}
