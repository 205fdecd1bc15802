use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

/// A gateway that asks for client certificates.
async fn site(policy: &str) -> (World, Process, Authority) {
    let (mut world, authority) = (World::new(policy).await, Authority::new("ours"));
    authority.install(&world);
    world.config["tls"] =
        json!({ "cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "ca.pem" });
    let gateway = world.start().await;
    (world, gateway, authority)
}

/// A client with a new certificate for `name`, and that certificate's thumbprint.
fn client(authority: &Authority, name: &str) -> (reqwest::Client, String) {
    let (certificate, key) = authority.issue(name);
    let identity =
        reqwest::Identity::from_pem((certificate.pem() + &key.serialize_pem()).as_bytes()).unwrap();
    (
        authority.client().identity(identity).build().unwrap(),
        hash(certificate.der()),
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
    let (world, gateway, authority) = site(policy).await;
    let agent = world.agent(&gateway, json!({}));
    for (name, expected) in [
        ("billing.test", "ok"),
        ("other.test", "policy_denied"),
        ("spiffe://example.test/billing", "ok"),
    ] {
        assert_eq!(
            over(&client(&authority, name).0, &agent).tries("t").await,
            expected
        );
        assert_eq!(last_decision(&world)["workload"], name);
    }
    assert_eq!(
        over(&client(&authority, "127.0.0.1").0, &agent)
            .tries("t")
            .await,
        "policy_denied"
    );
    assert_eq!(last_decision(&world)["workload"], Value::Null);
}

#[tokio::test]
async fn a_bound_token_passes_only_with_its_own_certificate() {
    let (world, gateway, authority) = site(ALLOW_ALL).await;
    let [(holder, bound), (namesake, other)] = [(); 2].map(|()| client(&authority, "billing.test"));
    let agent = world.agent(&gateway, json!({ "cnf": { "x5t#S256": bound } }));
    assert_eq!(over(&holder, &agent).tries("t").await, "ok");
    let record = rejection(&world, &over(&namesake, &agent).call("t", json!({})).await);
    assert_eq!(
        record["detail"],
        format!("expected the client certificate {bound}, and {other} came")
    );

    let also_to_a_key = world.agent(
        &gateway,
        json!({ "cnf": { "x5t#S256": bound, "jkt": "k" } }),
    );
    assert_eq!(
        verdict(&world, &over(&holder, &also_to_a_key)).await,
        "bound_token"
    );
    assert_eq!(world.upstream.seen().len(), 1);
}

#[tokio::test]
async fn no_kind_of_bound_token_is_a_plain_bearer_token() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    for binding in [
        json!({ "x5t#S256": "c" }),
        json!({ "jkt": "k" }),
        json!({ "jkt": 7 }),
        json!({ "jwk": world.issuer.key.jwk() }),
        json!({ "kid": "k" }),
        json!({}),
        json!("k"),
    ] {
        let agent = world.agent(&gateway, json!({ "cnf": binding }));
        assert_eq!(verdict(&world, &agent).await, "bound_token", "{binding}");
    }
    assert_eq!(
        verdict(&world, &world.agent(&gateway, json!({ "typ": "DPoP" }))).await,
        "bound_token"
    );
}
