//! Helpers for tests of tokens and credentials.

use std::collections::BTreeMap;

use axum::response::Response;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde_json::{Value, json};

use super::*;

pub const RESOURCE: &str = "https://gateway.test/s/mcp";

pub fn bearer_reply(token: &str, seconds: u32) -> Response {
    json_reply(
        200,
        json!({ "access_token": token, "token_type": "Bearer", "expires_in": seconds }),
    )
}

/// A request's form, as a JSON object.
pub fn form_fields(received: &ReceivedRequest) -> Value {
    assert_eq!(
        received.header("content-type"),
        Some("application/x-www-form-urlencoded")
    );
    let url = reqwest::Url::parse(&format!("form:?{}", received.body)).unwrap();
    json!(url.query_pairs().collect::<BTreeMap<_, _>>())
}

/// The audit record of a 401.
#[track_caller]
pub fn rejection_record(env: &TestEnv, response: &TestResponse) -> Value {
    assert_eq!(response.status, 401, "{response:?}");
    let call_id = response.refusal()["call_id"].as_str().unwrap().to_owned();
    serde_json::from_str(
        env.trail_text()
            .lines()
            .find(|line| line.contains(&call_id))
            .unwrap(),
    )
    .unwrap()
}

/// `ok`, the cause of a 401, or the reason of another refusal.
pub async fn auth_outcome(env: &TestEnv, agent: &Agent) -> String {
    match agent.call("t", json!({})).await {
        response if response.status == 401 => rejection_record(env, &response)["cause"]
            .as_str()
            .unwrap()
            .to_owned(),
        response => response.reason(),
    }
}

pub fn last_decision(env: &TestEnv) -> Value {
    let trail = env.trail_text();
    serde_json::from_str(
        trail
            .lines()
            .rfind(|line| line.contains(r#""type":"decision""#))
            .unwrap(),
    )
    .unwrap()
}

pub fn last_token(upstream: &MockServer) -> String {
    upstream
        .last()
        .header("authorization")
        .unwrap()
        .strip_prefix("Bearer ")
        .unwrap()
        .to_owned()
}

/// Checks a token's signature against a key set.
pub fn verify_jwt(token: &str, key_set: Value) -> (Header, Value) {
    let (keys, header) = (
        serde_json::from_value::<JwkSet>(key_set).unwrap(),
        jsonwebtoken::decode_header(token).unwrap(),
    );
    let key = DecodingKey::from_jwk(keys.find(header.kid.as_ref().unwrap()).unwrap()).unwrap();
    let mut validation = Validation::new(header.alg);
    validation.validate_aud = false;
    (
        header,
        jsonwebtoken::decode(token, &key, &validation)
            .unwrap()
            .claims,
    )
}
