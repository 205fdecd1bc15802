//! What an operator is told of a 401.

use serde_json::json;

use super::doc_examples::IDENTITY;
use crate::support::*;

#[tokio::test]
async fn audit_show_says_what_was_expected_and_what_came() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let key = &env.issuer.key;
    let good = env.claims(json!({}));
    let claiming = |changes| key.sign(&env.claims(changes));
    let headed = |changes| key.sign_with_header(&changes, &good);
    let expected_issuer = format!("expected `iss` to be {}\n", env.issuer.url());
    for (token, cause, expected, came) in [
        (
            claiming(json!({ "aud": ["a", "b"] })),
            "wrong_audience",
            RESOURCE,
            r#"aud=["a","b"]"#,
        ),
        (
            claiming(json!({ "iss": "https://other.test" })),
            "unknown_issuer",
            &expected_issuer,
            "iss=https://other.test",
        ),
        (
            claiming(json!({ "exp": 86_400 })),
            "expired",
            "expired at 1970-01-02T00:00:00Z",
            "exp=86400",
        ),
        (
            claiming(json!({ "nbf": 4_102_444_800_u64 })),
            "not_yet_valid",
            "from 2100-01-01",
            "nbf=4102444800",
        ),
        (
            claiming(json!({ "sub": null, "cid": "app" })),
            "bad_claims",
            "no user in `sub`",
            "cid=app",
        ),
        (
            claiming(json!({ "token_use": "id" })),
            "not_access_token",
            "expected an access token",
            "of the kind `id`",
        ),
        (
            claiming(json!({ "cnf": { "jkt": "k" } })),
            "bound_token",
            "came as a bearer token",
            "sub=user-1",
        ),
        (
            headed(json!({ "typ": "logout+jwt" })),
            "not_access_token",
            "to be at+jwt",
            "typ=logout+jwt",
        ),
        (
            headed(json!({ "alg": "HS256" })),
            "algorithm",
            "expected an RSA",
            "alg=HS256",
        ),
        (
            headed(json!({ "kid": "second" })),
            "unknown_key",
            "[first]",
            "kid=second",
        ),
        (
            TestKey::new("first").sign(&good),
            "bad_signature",
            "did not make this signature",
            "kid=first",
        ),
        (
            "synthetic-opaque".into(),
            "malformed_token",
            "expected a signed JWT",
            "but got 16 bytes with 0 dots",
        ),
    ] {
        let response = Agent {
            token: token.clone(),
            ..env.agent(&gateway, json!({}))
        }
        .call("t", json!({}))
        .await;
        let record = rejection_record(&env, &response);
        assert_eq!(record["cause"], cause);
        let story = env
            .run(&["audit", "show", record["call_id"].as_str().unwrap()])
            .await
            .stdout;
        assert!(
            [cause, expected, came]
                .iter()
                .all(|part| story.contains(part)),
            "{expected} {came}\n{story}"
        );
        assert!(
            !response.body.contains(record["detail"].as_str().unwrap()),
            "the detail is the operator's"
        );
        assert!(!(env.trail_text() + &gateway.log()).contains(&token));
        assert!(
            IDENTITY.contains(&format!("`{cause}`")),
            "the manual lacks {cause}"
        );
    }
}
