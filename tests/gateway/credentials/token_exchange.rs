//! Token exchange (RFC 8693), and Entra's on-behalf-of.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

async fn exchanging(policy: &str, settings: Value) -> (TestEnv, GatewayProcess, MockServer) {
    let mut env = TestEnv::new(policy).await;
    let endpoint = MockServer::start().await;
    let usual =
        json!({ "token_url": endpoint.origin, "client_id": "gateway", "client_secret": "secret" });
    env.config["servers"]["s"]["credential"] = json!({ "exchange": merged(usual, &settings) });
    let gateway = env.start().await;
    (env, gateway, endpoint)
}

fn issued(changes: Value) -> Value {
    let usual = json!({ "access_token": "issued", "issued_token_type": ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 3600 });
    merged(usual, &changes)
}

/// Section 2.3 names its target by `resource`, and appendix A.1 by `audience`.
#[tokio::test]
async fn the_request_is_that_of_the_rfcs_examples() {
    for (target, seconds) in [
        (json!({ "resource": "https://backend.example.com/api" }), 60),
        (
            json!({ "audience": "urn:example:cooperation-context" }),
            3600,
        ),
    ] {
        let client = json!({ "client_id": "rs08", "client_secret": "long-secure-random-secret" });
        let (env, gateway, endpoint) = exchanging(ALLOW_ALL, merged(client, &target)).await;
        endpoint.respond_with(move |_| json_reply(200, issued(json!({ "expires_in": seconds }))));
        let agent = env.agent(&gateway, json!({}));
        assert_eq!(agent.call_reason("t").await, "ok");
        let expected = json!({ "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": agent.token, "subject_token_type": ACCESS_TOKEN, "requested_token_type": ACCESS_TOKEN });
        assert_eq!(form_fields(&endpoint.last()), merged(expected, &target));
        assert_eq!(
            endpoint.last().header("authorization"),
            Some("Basic cnMwODpsb25nLXNlY3VyZS1yYW5kb20tc2VjcmV0")
        );
        assert_eq!(last_token(&env.upstream), "issued");
    }
}

#[tokio::test]
async fn only_a_new_bearer_token_reaches_the_upstream() {
    let (env, gateway, endpoint) = exchanging(ALLOW_ALL, json!({})).await;
    let jwt = "urn:ietf:params:oauth:token-type:jwt";
    let refused = "upstream_auth_failed";
    let unavailable = "gateway_unavailable";
    let rows = [
        (
            200,
            issued(json!({ "token_type": "bearer", "expires_in": null })),
            "ok",
        ),
        (
            200,
            issued(json!({ "issued_token_type": jwt, "expires_in": "3600" })),
            "ok",
        ),
        // Appendix A.2 issues a JWT that is no access token.
        (
            200,
            issued(json!({ "issued_token_type": jwt, "token_type": "N_A" })),
            refused,
        ),
        (
            200,
            issued(
                json!({ "issued_token_type": "urn:ietf:params:oauth:token-type:refresh_token" }),
            ),
            refused,
        ),
        (200, issued(json!({ "token_type": "DPoP" })), refused),
        (200, issued(json!({ "access_token": "" })), refused),
        (
            200,
            issued(json!({ "access_token": "two\nlines" })),
            refused,
        ),
        (200, issued(json!({ "access_token": "SUBJECT" })), refused),
        (
            400,
            json!({ "error": "invalid_request", "error_description": "SUBJECT is not acceptable" }),
            refused,
        ),
        (400, json!({ "error": "invalid_target" }), refused),
        (401, json!({ "error": "invalid_client" }), refused),
        (429, json!({}), unavailable),
        (503, issued(json!({})), unavailable),
    ];
    for (row, (status, body, expected)) in rows.into_iter().enumerate() {
        let agent = env.agent(&gateway, json!({ "jti": row.to_string() }));
        let text = body.to_string().replace("SUBJECT", &agent.token);
        endpoint.respond_with(move |_| reply(status, "application/json", text.clone()));
        assert_eq!(agent.call_reason("t").await, expected, "{body}");
        if let Some(error) = body["error"].as_str() {
            gateway.wait_for_log(error).await;
        }
        assert!(!(gateway.log() + &env.trail_text()).contains(&agent.token));
    }
    assert_eq!(
        (
            env.upstream.received_requests().len(),
            &*last_token(&env.upstream)
        ),
        (2, "issued")
    );
}

#[tokio::test]
async fn each_caller_has_its_own_token_fetched_once() {
    let (env, gateway, endpoint) = exchanging(ALLOW_ALL, json!({})).await;
    endpoint.respond_with(|received| {
        bearer_reply(
            &sha256_base64url(form_fields(received)["subject_token"].as_str().unwrap()),
            3600,
        )
    });
    let agents = ["a", "b", "c"].map(|user| env.agent(&gateway, json!({ "sub": user })));
    for _ in 0..2 {
        let calls = agents
            .iter()
            .cycle()
            .take(30)
            .map(|agent| agent.call("t", json!({ "mine": sha256_base64url(&agent.token) })));
        assert!(
            join_all(calls)
                .await
                .iter()
                .all(|response| response.reason() == "ok")
        );
    }
    assert_eq!(endpoint.received_requests().len(), 3);
    for received in env.upstream.received_requests() {
        let mine = format!(
            "Bearer {}",
            received.json()["params"]["arguments"]["mine"]
                .as_str()
                .unwrap()
        );
        assert_eq!(received.header("authorization"), Some(&*mine));
    }
}

#[tokio::test]
async fn a_failure_costs_no_budget_and_a_denied_call_no_exchange() {
    let policy = "rules: [{ name: r, effect: allow, tools: [t] }]\nbudgets: [{ name: b, tools: t, max: 1, window: 1d }]";
    let (env, gateway, endpoint) = exchanging(policy, json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(
        (
            &*agent.call_reason("other").await,
            endpoint.received_requests().len()
        ),
        ("policy_denied", 0)
    );
    endpoint.respond_with(|_| json_reply(400, json!({ "error": "invalid_target" })));
    assert_eq!(agent.call_reason("t").await, "upstream_auth_failed");
    endpoint.respond_with(|_| bearer_reply("issued", 3600));
    agent.until_reason("t", "ok").await;
    assert_eq!(agent.call_reason("t").await, "budget_exhausted");
}

#[tokio::test]
async fn on_behalf_of_is_a_jwt_bearer_grant() {
    let settings = json!({ "on_behalf_of": true, "scopes": ["api://backend/.default"] });
    let (env, gateway, endpoint) = exchanging(ALLOW_ALL, settings).await;
    endpoint.respond_with(|_| bearer_reply("issued", 3600));
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("t").await, "ok");
    let expected = json!({ "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": agent.token,
        "requested_token_use": "on_behalf_of", "scope": "api://backend/.default", "client_id": "gateway", "client_secret": "secret" });
    assert_eq!(
        (
            form_fields(&endpoint.last()),
            endpoint.last().header("authorization")
        ),
        (expected, None)
    );
    assert_eq!(last_token(&env.upstream), "issued");
}
