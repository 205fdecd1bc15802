use serde_json::{Value, json};

use crate::support::*;

/// A gateway that asks for client certificates.
async fn serve_mtls(policy: &str) -> (TestEnv, GatewayProcess, CertificateAuthority) {
    let mut env = TestEnv::new(policy).await;
    let authority = CertificateAuthority::new("ours");
    authority.install(&env);
    env.config["tls"] =
        json!({ "cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "ca.pem" });
    let gateway = env.start().await;
    (env, gateway, authority)
}

/// A client with a new certificate for `name`, and that certificate's thumbprint.
fn client(authority: &CertificateAuthority, name: &str) -> (reqwest::Client, String) {
    let (certificate, key) = authority.issue(name);
    let identity =
        reqwest::Identity::from_pem((certificate.pem() + &key.serialize_pem()).as_bytes()).unwrap();
    (
        authority.client().identity(identity).build().unwrap(),
        sha256_base64url(certificate.der()),
    )
}

fn over(http: &reqwest::Client, agent: &Agent) -> Agent {
    Agent {
        url: agent.url.replace("http:", "https:"),
        http: http.clone(),
        token: agent.token.clone(),
    }
}

#[tokio::test]
async fn the_workload_is_the_connections_and_is_recorded() {
    let policy = "rules: [{ name: r, effect: allow, tools: [t], when: { caller.workload: { in: [billing.test, 'spiffe://example.test/billing'] } } }]";
    let (env, gateway, authority) = serve_mtls(policy).await;
    let agent = env.agent(&gateway, json!({}));
    for (name, expected) in [
        ("billing.test", "ok"),
        ("other.test", "policy_denied"),
        ("spiffe://example.test/billing", "ok"),
    ] {
        assert_eq!(
            over(&client(&authority, name).0, &agent)
                .call_reason("t")
                .await,
            expected
        );
        assert_eq!(last_decision(&env)["workload"], name);
    }
    assert_eq!(
        over(&client(&authority, "127.0.0.1").0, &agent)
            .call_reason("t")
            .await,
        "policy_denied"
    );
    assert_eq!(last_decision(&env)["workload"], Value::Null);
}

#[tokio::test]
async fn a_bound_token_passes_only_with_its_own_certificate() {
    let (env, gateway, authority) = serve_mtls(ALLOW_ALL).await;
    let [(holder, bound), (namesake, other)] = [(); 2].map(|()| client(&authority, "billing.test"));
    let agent = env.agent(&gateway, json!({ "cnf": { "x5t#S256": bound } }));
    assert_eq!(over(&holder, &agent).call_reason("t").await, "ok");
    let record = rejection_record(&env, &over(&namesake, &agent).call("t", json!({})).await);
    assert_eq!(
        record["detail"],
        format!("expected the client certificate {bound}, but got {other}")
    );

    let also_to_a_key = env.agent(
        &gateway,
        json!({ "cnf": { "x5t#S256": bound, "jkt": "k" } }),
    );
    assert_eq!(
        auth_outcome(&env, &over(&holder, &also_to_a_key)).await,
        "bound_token"
    );
    assert_eq!(env.upstream.received_requests().len(), 1);
}

#[tokio::test]
async fn no_kind_of_bound_token_is_a_plain_bearer_token() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    for binding in [
        json!({ "x5t#S256": "c" }),
        json!({ "jkt": "k" }),
        json!({ "jkt": 7 }),
        json!({ "jwk": env.issuer.key.jwk() }),
        json!({ "kid": "k" }),
        json!({}),
        json!("k"),
    ] {
        let agent = env.agent(&gateway, json!({ "cnf": binding }));
        assert_eq!(auth_outcome(&env, &agent).await, "bound_token", "{binding}");
    }
    assert_eq!(
        auth_outcome(&env, &env.agent(&gateway, json!({ "typ": "DPoP" }))).await,
        "bound_token"
    );
}
