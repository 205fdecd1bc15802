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

/// Returns the fields of a request's form, as a JSON object.
pub fn form_fields(received: &ReceivedRequest) -> Value {
    assert_eq!(
        received.header("content-type"),
        Some("application/x-www-form-urlencoded")
    );
    let url = reqwest::Url::parse(&format!("form:?{}", received.body)).unwrap();
    json!(url.query_pairs().collect::<BTreeMap<_, _>>())
}

/// Returns the audit record of a response, which must be a 401.
#[track_caller]
pub fn rejection_record(env: &TestEnv, response: &TestResponse) -> Value {
    assert_eq!(response.status, 401, "{response:?}");
    let call_id = response.refusal()["call_id"].as_str().unwrap().to_owned();
    let trail = env.trail_text();
    let line = trail.lines().find(|line| line.contains(&call_id)).unwrap();
    serde_json::from_str(line).unwrap()
}

/// Makes a call, and returns `ok`, the cause of a 401, or the reason of another refusal.
pub async fn auth_outcome(env: &TestEnv, agent: &Agent) -> String {
    let response = agent.call("t", json!({})).await;
    if response.status == 401 {
        return string_of(&rejection_record(env, &response)["cause"]);
    }
    response.reason()
}

pub fn last_decision(env: &TestEnv) -> Value {
    let trail = env.trail_text();
    let line = trail
        .lines()
        .rfind(|line| line.contains(r#""type":"decision""#))
        .unwrap();
    serde_json::from_str(line).unwrap()
}

pub fn last_token(upstream: &MockServer) -> String {
    let request = upstream.last();
    let authorization = request.header("authorization").unwrap();
    authorization.strip_prefix("Bearer ").unwrap().to_owned()
}

/// Checks a token's signature against a key set.
pub fn verify_jwt(token: &str, key_set: Value) -> (Header, Value) {
    let keys = serde_json::from_value::<JwkSet>(key_set).unwrap();
    let header = jsonwebtoken::decode_header(token).unwrap();
    let key = DecodingKey::from_jwk(keys.find(header.kid.as_ref().unwrap()).unwrap()).unwrap();
    let mut validation = Validation::new(header.alg);
    validation.validate_aud = false;
    let decoded = jsonwebtoken::decode(token, &key, &validation).unwrap();
    (header, decoded.claims)
}
