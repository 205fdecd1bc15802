use serde_json::json;

use crate::support::*;

fn signed_by(key: &TestKey, env: &TestEnv, gateway: &GatewayProcess) -> Agent {
    Agent {
        token: key.sign(&env.claims(json!({}))),
        ..env.agent(gateway, json!({}))
    }
}

#[tokio::test]
async fn only_the_signing_keys_of_a_mixed_set_verify() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let marks = [
        json!({ "use": "enc" }),
        json!({ "key_ops": ["deriveKey"] }),
        json!({ "alg": "ECDH-ES" }),
    ];
    let others = marks.map(|mark| (TestKey::new(&base64url(mark.to_string())), mark));
    let mut keys = vec![
        json!({ "kty": "AKP", "pub": "AAAA" }),
        json!({ "kty": "RSA" }),
        json!(7),
    ];
    keys.extend(
        others
            .iter()
            .map(|(key, mark)| merged(key.jwk(), mark))
            .chain([env.issuer.key.jwk()]),
    );
    env.issuer.publish(keys);
    let gateway = env.start().await;
    assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
    for (key, mark) in &others {
        assert_eq!(
            signed_by(key, &env, &gateway).call_reason("t").await,
            "unauthenticated",
            "{mark}"
        );
    }
}

#[tokio::test]
async fn a_new_key_works_at_once_and_unknown_ones_do_not_hammer_the_issuer() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    gateway.until_metric("mcp_pep_ready 1").await;
    let fresh = TestKey::new("second");
    env.issuer.publish(vec![env.issuer.key.jwk(), fresh.jwk()]);
    let mut agent = signed_by(&fresh, &env, &gateway);
    assert_eq!(agent.call_reason("t").await, "ok");
    for number in 0..100 {
        agent.token = fresh.sign_with_header(
            &json!({ "kid": format!("k{number}") }),
            &env.claims(json!({})),
        );
        assert_eq!(agent.call_reason("t").await, "unauthenticated");
    }
    let fetches = env
        .issuer
        .mock
        .received_requests()
        .iter()
        .filter(|received| received.path == "/keys")
        .count();
    assert!(fetches < 20, "{fetches} fetches");
}

#[tokio::test]
async fn keys_outlast_an_outage_and_a_reload_but_not_their_withdrawal() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["issuers"][0]["refresh"] = json!("100ms");
    let gateway = env.start().await;
    let remembered = env.agent(&gateway, json!({}));
    assert_eq!(remembered.call_reason("t").await, "ok");
    for (status, body) in [
        (503, "down"),
        (200, "<html>maintenance</html>"),
        (200, "{}"),
    ] {
        env.issuer
            .mock
            .respond_with(move |_| reply(status, "text/html", body));
        let fetches = env.issuer.mock.received_requests().len();
        eventually("fetches", async || {
            (env.issuer.mock.received_requests().len() > fetches + 2).then_some(())
        })
        .await;
        gateway.reload().await.unwrap();
        assert_eq!(
            env.agent(&gateway, json!({ "jti": body }))
                .call_reason("t")
                .await,
            "ok"
        );
        assert_eq!(gateway.get_admin("/readyz").await.status, 200);
    }
    assert_eq!(remembered.call_reason("t").await, "ok");
    env.issuer.publish(vec![TestKey::new("second").jwk()]);
    remembered.until_reason("t", "unauthenticated").await;
}

#[tokio::test]
async fn an_issuer_that_is_down_at_the_start_means_503_and_not_ready() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.issuer
        .mock
        .respond_with(|_| reply(503, "text/plain", ""));
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call("t", json!({})).await.status, 503);
    assert_eq!(gateway.get_admin("/readyz").await.status, 503);
    assert_eq!(gateway.get_admin("/healthz").await.status, 200);
    env.issuer.publish(vec![env.issuer.key.jwk()]);
    eventually("readiness", async || {
        (gateway.get_admin("/readyz").await.status == 200).then_some(())
    })
    .await;
    assert_eq!(agent.call_reason("t").await, "ok");
}

#[tokio::test]
async fn discovery_falls_back_to_the_oauth_document_and_believes_only_its_own_issuer() {
    for (suffix, status) in [("", 200), ("/another", 503)] {
        let env = TestEnv::new(ALLOW_ALL).await;
        let url = env.issuer.url();
        let document =
            json!({ "issuer": format!("{url}{suffix}"), "jwks_uri": format!("{url}/keys") });
        let keys = json!({ "keys": [env.issuer.key.jwk()] });
        env.issuer
            .mock
            .respond_with(move |received| match received.path.as_str() {
                "/.well-known/oauth-authorization-server" => {
                    reply(200, "application/json", document.to_string())
                }
                "/keys" => reply(200, "application/json", keys.to_string()),
                _ => reply(404, "text/plain", ""),
            });
        let gateway = env.start().await;
        assert_eq!(
            env.agent(&gateway, json!({}))
                .call("t", json!({}))
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn keys_can_come_from_a_file() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.write(
        "jwks.json",
        json!({ "keys": [env.issuer.key.jwk()] }).to_string(),
    );
    env.config["issuers"][0]["jwks_file"] = json!("jwks.json");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("t").await, "ok");
    env.write(
        "jwks.json",
        json!({ "keys": [TestKey::new("second").jwk()] }).to_string(),
    );
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("t").await, "unauthenticated");
    assert_eq!(env.issuer.mock.received_requests().len(), 0);
}
