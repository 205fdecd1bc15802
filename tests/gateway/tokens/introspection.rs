//! Opaque tokens (RFC 7662).

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

/// The issuer's introspection endpoint is the returned mock.
async fn introspecting(policy: &str, cache: &str) -> (TestEnv, MockServer) {
    let mut env = TestEnv::new(policy).await;
    let endpoint = MockServer::start().await;
    env.config["issuers"][0]["introspection"] = json!({ "url": endpoint.origin, "client_id": "gateway", "client_secret": "secret", "cache": cache });
    describe(&env, &endpoint, json!({}));
    (env, endpoint)
}

fn describe(env: &TestEnv, endpoint: &MockServer, changes: Value) {
    let response = merged(env.claims(json!({ "active": true })), &changes);
    endpoint.respond_with(move |_| json_reply(200, response.clone()));
}

fn agent_with_token(token: &str, gateway: &GatewayProcess) -> Agent {
    Agent {
        url: format!("{}/s/mcp", gateway.origin),
        token: token.into(),
        http: http(),
    }
}

#[tokio::test]
async fn the_answer_is_the_caller_with_its_launch_context_and_is_kept() {
    let policy = "rules: [{ name: r, effect: allow, tools: [t], scopes: [patient/Observation.rs],
        when: { args.id: { eq: { ref: claims.patient } } } }]";
    let (env, endpoint) = introspecting(policy, "1h").await;
    describe(
        &env,
        &endpoint,
        json!({ "scope": "patient/*.rs", "patient": "p-001", "encounter": "e-1" }),
    );
    let gateway = env.start().await;
    let agent = agent_with_token("a+b/c=", &gateway);
    for (patient, expected) in [("p-001", "ok"), ("p-002", "policy_denied"), ("p-001", "ok")] {
        assert_eq!(
            agent.call("t", json!({ "id": patient })).await.reason(),
            expected
        );
    }
    let asked = endpoint.last();
    let minted = env.upstream.last().claims();
    assert_eq!(
        (
            endpoint.received_requests().len(),
            &*asked.method,
            &*asked.path
        ),
        (1, "POST", "/")
    );
    assert_eq!(
        form_fields(&asked),
        json!({ "token": "a+b/c=", "token_type_hint": "access_token" })
    );
    assert_eq!(
        asked.header("authorization"),
        Some("Basic Z2F0ZXdheTpzZWNyZXQ=")
    );
    assert_eq!(
        [&minted["sub"], &minted["patient"], &minted["encounter"]],
        ["user-1", "p-001", "e-1"]
    );
}

#[tokio::test]
async fn the_answer_is_checked_as_a_token_would_be() {
    let (mut env, endpoint) = introspecting(ALLOW_ALL, "1h").await;
    env.config["servers"]["s"]["clients"] = json!(["listed"]);
    let gateway = env.start().await;
    let rows = [
        (json!({ "exp": null, "iss": null }), "ok"),
        (json!({ "active": false }), "inactive"),
        (json!({ "active": "true" }), "inactive"),
        (json!({ "aud": "https://other.test" }), "wrong_audience"),
        (
            json!({ "aud": null, "token_type": "Bearer" }),
            "wrong_audience",
        ),
        (
            json!({ "aud": null, "client_id": "listed", "token_type": "Bearer" }),
            "ok",
        ),
        (
            json!({ "aud": null, "client_id": "listed" }),
            "not_access_token",
        ),
        (json!({ "token_use": "refresh_token" }), "not_access_token"),
        (json!({ "iss": "https://other.test" }), "unknown_issuer"),
        (json!({ "exp": now() - 1 }), "expired"),
        (json!({ "nbf": now() + 600 }), "not_yet_valid"),
        (json!({ "sub": null }), "bad_claims"),
        (json!({ "cnf": { "jkt": "k" } }), "bound_token"),
        (json!({ "token_type": "DPoP" }), "bound_token"),
    ];
    for (row, (changes, expected)) in rows.into_iter().enumerate() {
        describe(&env, &endpoint, changes.clone());
        assert_eq!(
            auth_outcome(&env, &agent_with_token(&format!("t{row}"), &gateway)).await,
            expected,
            "{changes}"
        );
    }
    let nulls = json!({ "active": true, "aud": RESOURCE, "sub": "u", "iss": null, "nbf": null, "cnf": null });
    endpoint.respond_with(move |_| json_reply(200, nulls.clone()));
    assert_eq!(
        agent_with_token("nulls", &gateway).call_reason("t").await,
        "ok"
    );
}

#[tokio::test]
async fn a_token_goes_only_to_the_issuer_of_the_server_that_was_called() {
    let ((mut env, ours), (other, theirs)) = (
        introspecting(ALLOW_ALL, "1h").await,
        introspecting(ALLOW_ALL, "1h").await,
    );
    env.config["issuers"] = json!([other.config["issuers"][0], env.config["issuers"][0]]);
    env.config["servers"]["t"] = env.config["servers"]["s"].clone();
    env.config["servers"]["t"]["issuers"] = json!([other.issuer.url()]);
    env.config["servers"]["s"]["issuers"] = json!([env.issuer.url(), other.issuer.url()]);
    assert!(
        load_error(&env)
            .await
            .contains("could be sent to the wrong issuer")
    );

    env.config["servers"]["s"]["issuers"] = json!([env.issuer.url()]);
    let gateway = env.start().await;
    assert_eq!(
        auth_outcome(&env, &other.agent(&gateway, json!({}))).await,
        "unknown_issuer"
    );
    assert_eq!(ours.received_requests().len(), 0);
    assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
    describe(&env, &ours, json!({ "active": false }));
    assert_eq!(
        auth_outcome(&env, &agent_with_token("opaque", &gateway)).await,
        "inactive"
    );
    let location = theirs.origin.clone();
    ours.respond_with(move |_| with_header(reply(307, "text/plain", ""), "location", &location));
    assert_eq!(
        agent_with_token("redirected", &gateway)
            .call("t", json!({}))
            .await
            .status,
        503
    );
    assert_eq!(
        (
            ours.received_requests().len(),
            theirs.received_requests().len()
        ),
        (3, 0)
    );
}

#[tokio::test]
async fn an_issuer_with_keys_is_not_asked_about_its_jwts() {
    let (mut env, endpoint) = introspecting(ALLOW_ALL, "1h").await;
    env.config["issuers"][0]["jwks_url"] = json!(format!("{}/keys", env.issuer.url()));
    let gateway = env.start().await;
    assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
    assert_eq!(
        agent_with_token("opaque", &gateway).call_reason("t").await,
        "ok"
    );
    assert_eq!(endpoint.received_requests().len(), 1);
}

#[tokio::test]
async fn an_outage_is_a_503_and_an_old_answer_does_not_stand_in() {
    let (env, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = env.start().await;
    let agent = agent_with_token("synthetic-opaque", &gateway);
    for (status, body, logged) in [
        (500, "", "answered 500"),
        (401, r#"{"error":"invalid_client"}"#, "answered 401"),
        (200, "<html>", "not a JSON object"),
    ] {
        describe(&env, &endpoint, json!({}));
        agent.until_reason("t", "ok").await;
        endpoint.respond_with(move |_| reply(status, "application/json", body));
        agent.until_reason("t", "gateway_unavailable").await;
        assert_eq!(agent.call("t", json!({})).await.status, 503);
        gateway.wait_for_log(logged).await;
    }
    assert!(!(gateway.log() + &env.trail_text()).contains(&agent.token));
}

#[tokio::test]
async fn a_stream_lasts_while_its_token_is_active() {
    let (env, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = env.start().await;
    let agent = agent_with_token("opaque", &gateway);
    let events = env.upstream.stream_next();
    let mut stream = agent.bare(Method::GET).stream().await;
    let asked = endpoint.received_requests().len();
    eventually("the stream to ask again", async || {
        (endpoint.received_requests().len() > asked).then_some(())
    })
    .await;
    events
        .send(sse(json!({ "method": "notifications/tools/list_changed" })))
        .unwrap();
    stream.until("list_changed").await;

    describe(&env, &endpoint, json!({ "active": false }));
    stream.rest().await;
    events.closed().await;
    assert_eq!(auth_outcome(&env, &agent).await, "inactive");
    eventually("the outcome", async || {
        env.trail_text().contains("access_withdrawn").then_some(())
    })
    .await;
}

#[tokio::test]
async fn asking_again_keeps_the_upstream_credential_until_the_answer_changes() {
    let (env, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = env.start().await;
    let agent = agent_with_token("opaque", &gateway);
    join_all((0..10).map(|_| agent.call_reason("t"))).await;
    let asked = endpoint.received_requests().len();
    let asks_again = async || {
        (agent.call_reason("t").await == "ok" && endpoint.received_requests().len() > asked)
            .then_some(())
    };
    eventually("another question", asks_again).await;
    let received = env.upstream.received_requests();
    let first = env.upstream.last().claims();
    assert!(received.len() > 10 && received.iter().all(|received| received.claims() == first));

    describe(&env, &endpoint, json!({ "scope": "changed" }));
    let follows = async || {
        agent.call_reason("t").await;
        (env.upstream.last().claims()["scope"] == "changed").then_some(())
    };
    eventually("the new scope", follows).await;
}
