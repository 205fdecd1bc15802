//! The manual's recipes for workload identity, against synthetic tokens and key sets in their shapes.

use serde_json::{Value, json};

use super::recipe::{AUDIENCE, POLICY, Provider, rsa_jwk};
use crate::support::*;

#[tokio::test]
async fn kubernetes() {
    let env = TestEnv::new(POLICY).await;
    let authority = CertificateAuthority::new("cluster");
    env.write("ca.crt", authority.0.pem());
    env.write("token", "expired");
    env.issuer.mock.respond_with(|received| {
        match (
            &*received.path,
            received.header("authorization"),
            received.header("accept"),
        ) {
            (_, _, Some("application/json")) => reply(406, "text/plain", ""),
            ("/openid/v1/jwks", Some("Bearer renewed"), _) => reply(
                200,
                "application/jwk-set+json",
                json!({ "keys": [rsa_jwk(json!({}))] }).to_string(),
            ),
            _ => reply(401, "text/plain", ""),
        }
    });
    let origin = authority
        .tls_proxy(&env.issuer.mock, "127.0.0.1", false)
        .await;
    let cluster = Provider::run(env, "Kubernetes", &origin, origin.clone()).await;
    let pod = |namespace: &str, audience: &str| {
        let claims = json!({ "aud": [audience], "sub": format!("system:serviceaccount:{namespace}:bot"), "nbf": now(),
            "kubernetes.io": { "namespace": namespace, "serviceaccount": { "name": "bot" } } });
        cluster.agent(json!({}), &claims)
    };
    cluster.gateway.wait_for_log("answered 401").await;
    assert_eq!(
        pod("billing", AUDIENCE)
            .call("billing", json!({}))
            .await
            .status,
        503
    );
    cluster.env.write("token", "renewed");
    pod("billing", AUDIENCE).until_reason("billing", "ok").await;
    assert_eq!(
        last_decision(&cluster.env)["agent"],
        "system:serviceaccount:billing:bot"
    );
    assert_eq!(
        pod("other", AUDIENCE).call_reason("billing").await,
        "policy_denied"
    );
    assert_eq!(
        cluster.auth_outcome(pod("billing", &origin)).await,
        "wrong_audience"
    );
}

#[tokio::test]
async fn spiffe() {
    let env = TestEnv::new(POLICY).await;
    let key = TestKey::new("k");
    let for_x509 = TestKey::new("x");
    let keys = [
        merged(
            for_x509.jwk(),
            &json!({ "use": "x509-svid", "kid": null, "x5c": ["AAAA"] }),
        ),
        merged(key.jwk(), &json!({ "use": "jwt-svid" })),
    ];
    env.write(
        "jwks.json",
        json!({ "keys": keys, "spiffe_sequence": 1, "spiffe_refresh_hint": 300 }).to_string(),
    );
    let domain = Provider::run(env, "SPIFFE", "", String::new()).await;
    let svid = |key: &TestKey, header: Value, id: &str| {
        domain.agent_with_token(key.sign_with_header(
            &header,
            &json!({ "sub": id, "aud": [AUDIENCE], "exp": now() + 300 }),
        ))
    };
    let bare = json!({ "typ": null, "kid": null });
    let billing = "spiffe://example.org/billing";
    for header in [
        json!({ "typ": "JWT" }),
        json!({ "typ": "JOSE" }),
        bare.clone(),
    ] {
        assert_eq!(
            svid(&key, header, billing).call_reason("billing").await,
            "ok"
        );
    }
    assert_eq!(
        svid(&key, bare.clone(), "spiffe://example.org/other")
            .call_reason("billing")
            .await,
        "policy_denied"
    );
    assert_eq!(
        domain
            .auth_outcome(svid(&key, bare.clone(), "spiffe://example.org.test/a"))
            .await,
        "unknown_issuer"
    );
    assert_eq!(
        domain.auth_outcome(svid(&for_x509, bare, billing)).await,
        "unknown_key"
    );
}
