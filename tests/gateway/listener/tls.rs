use serde_json::json;

use crate::support::*;

const WORKLOAD: &str = "spiffe://example.test/billing";

fn over_tls(env: &TestEnv, gateway: &GatewayProcess, client: reqwest::ClientBuilder) -> Agent {
    let agent = env.agent(gateway, json!({}));
    Agent {
        url: agent.url.replace("http:", "https:"),
        http: client.build().unwrap(),
        ..agent
    }
}

async fn connects(agent: Agent) -> bool {
    agent.legacy("ping", json!({})).send().await.is_ok()
}

#[tokio::test]
async fn the_listener_speaks_both_http_versions_and_takes_a_new_certificate_on_reload() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let old = CertificateAuthority::new("old");
    let new = CertificateAuthority::new("new");
    old.install(&env);
    env.config["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = env.start().await;
    let agent = |client| over_tls(&env, &gateway, client);
    for (client, version) in [
        (old.client(), reqwest::Version::HTTP_2),
        (old.client().http1_only(), reqwest::Version::HTTP_11),
    ] {
        let response = agent(client)
            .legacy("ping", json!({}))
            .send()
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), response.version()),
            (200, version)
        );
    }
    assert!(
        !connects(env.agent(&gateway, json!({}))).await,
        "plain http is not served"
    );

    let connected = agent(old.client());
    assert_eq!(connected.call_reason("t").await, "ok");
    env.write("cert.pem", new.issue("127.0.0.1").0.pem());
    assert!(gateway.reload().await.unwrap_err().contains("key"));
    assert!(connects(agent(old.client())).await);
    new.install(&env);
    gateway.reload().await.unwrap();
    assert_eq!(
        [
            connects(agent(new.client())).await,
            connects(agent(old.client())).await
        ],
        [true, false]
    );
    assert_eq!(connected.call_reason("t").await, "ok");
}

#[tokio::test]
async fn a_client_certificate_names_the_workload_and_replaces_no_token() {
    let policy = format!(
        "rules: [{{ name: r, effect: allow, tools: [t], when: {{ caller.workload: {{ eq: '{WORKLOAD}' }} }} }}]"
    );
    let mut env = TestEnv::new(&policy).await;
    let ours = CertificateAuthority::new("ours");
    let foreign = CertificateAuthority::new("foreign");
    ours.install(&env);
    env.config["tls"] =
        json!({ "cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "ca.pem" });
    let gateway = env.start().await;
    let holding = |identity| over_tls(&env, &gateway, ours.client().identity(identity));
    assert_eq!(
        holding(ours.identity(WORKLOAD)).call_reason("t").await,
        "ok"
    );
    assert_eq!(
        holding(ours.identity("spiffe://example.test/other"))
            .call_reason("t")
            .await,
        "policy_denied"
    );
    assert_eq!(
        Agent {
            token: "none".into(),
            ..holding(ours.identity(WORKLOAD))
        }
        .call_reason("t")
        .await,
        "unauthenticated"
    );
    assert!(!connects(holding(foreign.identity(WORKLOAD))).await);
    assert!(!connects(over_tls(&env, &gateway, ours.client())).await);
}

#[tokio::test]
async fn an_upstream_is_called_only_under_the_right_authority_name_and_client_certificate() {
    let (mut env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let ours = CertificateAuthority::new("ours");
    ours.install(&env);
    env.write("foreign.pem", CertificateAuthority::new("foreign").0.pem());
    let right = ours.mtls_proxy(&env.upstream, "127.0.0.1").await;
    let misnamed = ours.mtls_proxy(&env.upstream, "other.test").await;
    let tls = |changes| {
        merged(
            json!({ "ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem" }),
            &changes,
        )
    };
    for (server, reason) in [
        (json!({ "url": right, "tls": tls(json!({})) }), "ok"),
        (
            json!({ "url": right, "tls": tls(json!({ "ca_file": "foreign.pem" })) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": tls(json!({ "ca_file": null })) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": { "ca_file": "ca.pem" } }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": misnamed, "tls": tls(json!({})) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": tls(json!({})), "http2": false }),
            "ok",
        ),
    ] {
        env.config["servers"]["s"] = merged(json!({ "policy": "policy.yaml" }), &server);
        env.save();
        gateway.reload().await.unwrap();
        assert_eq!(agent.call_reason("t").await, reason, "{server}");
    }
    // Only HTTP/2 carries the whole URL.
    let paths: Vec<_> = env
        .upstream
        .received_requests()
        .into_iter()
        .map(|received| received.path)
        .collect();
    assert_eq!(paths, [format!("{right}/"), "/".into()]);
}

#[tokio::test]
async fn an_issuer_under_a_private_authority_is_believed_once_that_is_configured() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let ours = CertificateAuthority::new("ours");
    ours.install(&env);
    env.config["issuers"][0]["jwks_url"] =
        json!(ours.mtls_proxy(&env.issuer.mock, "127.0.0.1").await + "/keys");
    env.config["issuers"][0]["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call("t", json!({})).await.status, 503);
    env.config["issuers"][0]["tls"]["ca_file"] = json!("ca.pem");
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("t").await, "ok");
}

#[tokio::test]
async fn pem_files_may_be_indented_and_saved_on_windows() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let authority = CertificateAuthority::new("ours");
    authority.install(&env);
    for name in ["cert.pem", "key.pem"] {
        let text = env.read(name);
        env.write(name, format!("\u{feff}  {}", text.replace('\n', " \r\n  ")));
    }
    env.config["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = env.start().await;
    assert_eq!(
        over_tls(&env, &gateway, authority.client())
            .call_reason("t")
            .await,
        "ok"
    );
}
