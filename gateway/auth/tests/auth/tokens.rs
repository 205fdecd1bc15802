//! Verifying JWT access tokens against a fixed key set.

use std::sync::LazyLock;

use http::HeaderMap;
use jiff::Timestamp;
use mcp_pep_auth::keys::Signer;
use mcp_pep_auth::token::{Authenticator, RejectionCause, Scheme, TokenLimits, TokenRequirements};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    AUDIENCE, ISSUER, LIMITS, acceptance, authenticator, claims, fixed_issuer, now, rejection,
    seeded, signer, start_key_set, unsigned_jwt,
};

static KEY: LazyLock<Signer> = LazyLock::new(|| signer("ES256", "one"));

fn token(changes: Value) -> Vec<u8> {
    KEY.sign("at+jwt", &claims(changes)).unwrap().into_bytes()
}

fn accepting(acceptance: TokenRequirements) -> Authenticator {
    Authenticator::new(
        vec![start_key_set(fixed_issuer(&[&KEY]))],
        acceptance,
        LIMITS,
    )
}

#[tokio::test]
async fn a_valid_token_names_its_caller_and_is_cached_until_it_expires() {
    let authenticator = accepting(acceptance());
    let token = token(json!({ "scope": "read write" }));
    assert!(authenticator.cached(&token, Timestamp::now()).is_none());

    let identity = authenticator.verify(&token).await.unwrap();
    assert_eq!(&*identity.caller.issuer, ISSUER);
    assert_eq!(identity.caller.user, "alice");
    assert_eq!(identity.caller.scopes, ["read", "write"]);
    let cached = authenticator.cached(&token, Timestamp::now()).unwrap();
    assert_eq!(cached.token_id, identity.token_id);
    assert!(authenticator.cached(&token, identity.expires).is_none());

    authenticator.sweep(identity.expires);
    assert!(authenticator.cached(&token, Timestamp::now()).is_none());
}

#[tokio::test]
async fn a_token_id_stands_for_one_token() {
    let authenticator = accepting(acceptance());
    let first = token(json!({ "jti": "1" }));
    let second = token(json!({ "jti": "2" }));
    let id = authenticator.verify(&first).await.unwrap().token_id;
    assert_eq!(authenticator.verify(&first).await.unwrap().token_id, id);
    assert_ne!(authenticator.verify(&second).await.unwrap().token_id, id);
}

#[tokio::test]
async fn a_token_keeps_its_id_after_its_identity_has_made_room_for_others() {
    let limits = TokenLimits {
        token_size: 2 << 10,
        token_cache: 256 << 10,
    };
    let issuers = vec![start_key_set(fixed_issuer(&[&KEY]))];
    let authenticator = Authenticator::new(issuers, acceptance(), limits);
    let mut first_ids = Vec::new();
    let tokens: Vec<_> = (0..70)
        .map(|number| token(json!({ "jti": number, "padding": "x".repeat(600) })))
        .collect();
    for token in &tokens {
        first_ids.push(authenticator.verify(token).await.unwrap().token_id);
    }
    let is_evicted = |token: &&Vec<u8>| authenticator.cached(token, Timestamp::now()).is_none();
    assert!(tokens.iter().filter(is_evicted).count() > 10);
    for (token, id) in tokens.iter().zip(first_ids) {
        assert_eq!(authenticator.verify(token).await.unwrap().token_id, id);
    }
}

#[tokio::test]
async fn a_known_signature_vouches_for_no_other_claims() {
    let authenticator = accepting(acceptance());
    let honest = String::from_utf8(token(json!({}))).unwrap();
    authenticator.verify(honest.as_bytes()).await.unwrap();
    let other = String::from_utf8(token(json!({ "sub": "mallory" }))).unwrap();
    let (other_claims, _) = other.rsplit_once('.').unwrap();
    let (_, signature) = honest.rsplit_once('.').unwrap();
    let forged = format!("{other_claims}.{signature}");
    let refused = rejection(authenticator.verify(forged.as_bytes()).await);
    assert_eq!(refused.cause, RejectionCause::BadSignature);
}

#[tokio::test]
async fn harmless_variations_are_accepted() {
    let authenticator = accepting(acceptance());
    for changes in [
        json!({ "aud": ["other", AUDIENCE] }),
        json!({ "aud": "HTTPS://Gateway.Example/files/" }),
        json!({ "nbf": now() + 5 }),
        json!({ "exp": 1e30 }),
        json!({ "token_use": "access" }),
    ] {
        let result = authenticator.verify(&token(changes.clone())).await;
        assert!(result.is_ok(), "{changes}");
    }
}

#[tokio::test]
async fn each_bad_claim_has_its_cause() {
    let authenticator = accepting(acceptance());
    for (changes, cause) in [
        (
            json!({ "iss": "https://issuer.example/" }),
            RejectionCause::UnknownIssuer,
        ),
        (json!({ "iss": null }), RejectionCause::UnknownIssuer),
        (
            json!({ "aud": "https://gateway.example/Files" }),
            RejectionCause::WrongAudience,
        ),
        (json!({ "aud": null }), RejectionCause::WrongAudience),
        (json!({ "exp": now() }), RejectionCause::Expired),
        (json!({ "exp": -1e30 }), RejectionCause::Expired),
        (json!({ "nbf": now() + 600 }), RejectionCause::NotYetValid),
        (json!({ "exp": null }), RejectionCause::BadClaims),
        (json!({ "exp": "soon" }), RejectionCause::BadClaims),
        (json!({ "sub": null }), RejectionCause::BadClaims),
        (json!({ "token_use": "id" }), RejectionCause::NotAccessToken),
        (json!({ "typ": "Refresh" }), RejectionCause::NotAccessToken),
        (
            json!({ "cnf": { "kid": "unsupported" } }),
            RejectionCause::Bound,
        ),
        (json!({ "token_type": "DPoP" }), RejectionCause::Bound),
        // Of two faults, the one that is checked first is reported.
        (
            json!({ "aud": "other", "exp": 1 }),
            RejectionCause::WrongAudience,
        ),
        (json!({ "sub": null, "exp": 1 }), RejectionCause::Expired),
    ] {
        let token = token(changes.clone());
        assert_eq!(
            rejection(authenticator.verify(&token).await).cause,
            cause,
            "{changes}"
        );
        assert!(authenticator.cached(&token, Timestamp::now()).is_none());
    }
}

#[tokio::test]
async fn each_bad_header_or_signature_has_its_cause() {
    let authenticator = accepting(acceptance());
    let valid = claims(json!({}));
    let with_header = |header| unsigned_jwt(&header, &valid);
    let with_other_key = |id| signer("ES256", id).sign("JWT", &valid).unwrap();
    for (token, cause) in [
        ("opaque".to_owned(), RejectionCause::Malformed),
        (with_header(json!([])), RejectionCause::Malformed),
        (
            with_header(json!({ "alg": "ES256", "crit": ["x"] })),
            RejectionCause::Malformed,
        ),
        (
            with_header(json!({ "alg": "none" })),
            RejectionCause::Algorithm,
        ),
        (
            with_header(json!({ "alg": "HS256", "kid": "one" })),
            RejectionCause::Algorithm,
        ),
        (
            with_header(json!({ "alg": "ES256", "typ": 1 })),
            RejectionCause::NotAccessToken,
        ),
        (
            KEY.sign("dpop+jwt", &valid).unwrap(),
            RejectionCause::NotAccessToken,
        ),
        (with_other_key("one"), RejectionCause::BadSignature),
        (with_other_key("two"), RejectionCause::UnknownKey),
        (
            with_header(json!({ "alg": "ES256" })),
            RejectionCause::UnknownKey,
        ),
    ] {
        assert_eq!(
            rejection(authenticator.verify(token.as_bytes()).await).cause,
            cause,
            "{token}"
        );
    }
}

#[tokio::test]
async fn a_rejection_says_what_was_expected_and_what_came() {
    let authenticator = accepting(TokenRequirements {
        clients: vec!["cli".into()],
        ..acceptance()
    });
    let rejection = rejection(
        authenticator
            .verify(&token(json!({ "aud": "x".repeat(300) })))
            .await,
    );
    assert_eq!(
        rejection.detail,
        format!("expected `aud` to contain {AUDIENCE}, or to be absent in a token of cli")
    );
    assert!(
        rejection
            .unverified
            .contains(&("aud", "x".repeat(256) + "…"))
    );
}

#[tokio::test]
async fn a_listed_client_may_omit_the_audience_but_not_name_another() {
    let authenticator = accepting(TokenRequirements {
        clients: vec!["app".into()],
        ..acceptance()
    });
    for (changes, is_accepted) in [
        (json!({ "aud": null }), true),
        (json!({ "aud": [] }), true),
        (json!({ "aud": "other" }), false),
        (json!({ "aud": null, "client_id": "other" }), false),
    ] {
        let result = authenticator.verify(&token(changes.clone())).await;
        assert_eq!(result.is_ok(), is_accepted, "{changes}");
    }
}

#[tokio::test]
async fn id_tokens_and_a_scope_prefix_can_be_configured() {
    let authenticator = accepting(TokenRequirements {
        accepts_id_tokens: true,
        scope_prefix: "api/".into(),
        ..acceptance()
    });
    let token = token(json!({ "token_use": "id", "scope": "api/read" }));
    assert_eq!(
        authenticator.verify(&token).await.unwrap().caller.scopes,
        ["read"]
    );
}

#[tokio::test]
async fn a_spiffe_subject_names_its_issuer() {
    let mut issuer = fixed_issuer(&[&KEY]);
    issuer.name = "spiffe://corp".into();
    let authenticator = authenticator(issuer);
    let inside = token(json!({ "iss": null, "sub": "spiffe://corp/agent" }));
    assert!(authenticator.verify(&inside).await.is_ok());
    let outside = token(json!({ "iss": null, "sub": "spiffe://corporate/agent" }));
    assert_eq!(
        rejection(authenticator.verify(&outside).await).cause,
        RejectionCause::UnknownIssuer
    );
}

#[test]
fn a_request_needs_one_authorization_header_of_bounded_size() {
    let authenticator = Authenticator::new(Vec::new(), acceptance(), LIMITS);
    let read = |values: &[&str]| {
        let mut headers = HeaderMap::new();
        for value in values {
            headers.append("authorization", value.parse().unwrap());
        }
        match authenticator.credentials(&headers) {
            Ok((scheme, token)) => Ok((scheme, token.len())),
            Err(rejection) => Err(rejection.cause),
        }
    };
    assert_eq!(read(&["bEARER  abc "]), Ok((Scheme::Bearer, 3)));
    assert_eq!(read(&["DPoP abc"]), Ok((Scheme::Dpop, 3)));
    assert_eq!(read(&[]), Err(RejectionCause::NoToken));
    assert_eq!(read(&["Basic abc"]), Err(RejectionCause::NoToken));
    assert_eq!(
        read(&["Bearer a", "Bearer a"]),
        Err(RejectionCause::Malformed)
    );
    let largest = format!("Bearer {}", "a".repeat(LIMITS.token_size));
    assert_eq!(read(&[&largest]), Ok((Scheme::Bearer, LIMITS.token_size)));
    assert_eq!(
        read(&[&format!("{largest}a")]),
        Err(RejectionCause::Malformed)
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_token_with_one_byte_changed_is_rejected(
        position in any::<prop::sample::Index>(),
        flipped_bits in 1..=255_u8,
    ) {
        let mut token = token(json!({}));
        let position = position.index(token.len());
        token[position] ^= flipped_bits;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let result = runtime.block_on(async { accepting(acceptance()).verify(&token).await });
        prop_assert!(result.is_err());
    }
}
