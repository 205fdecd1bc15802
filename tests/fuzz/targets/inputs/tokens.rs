//! Access tokens, DPoP proofs and key sets. Whatever is accepted is read again with `serde_json`.

use std::sync::LazyLock;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use mcp_pep_auth::jwk::{accepted, read_key_set};
use mcp_pep_auth::token::TokenRequirements;
use mcp_pep_auth::token::fuzzing::{has_valid_proof, token_in, validate_token};
use mcp_pep_common::encoding::{base64, sha256};
use serde_json::Value;

const URL: &str = "https://gateway.test/mcp";
const NOW_SECONDS: f64 = 1000.0;
const ACCESS_TOKEN: &[u8] = b"token";

static KEY: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap());

pub fn check_authorization(bytes: &[u8]) {
    if let Ok(header) = HeaderValue::from_bytes(bytes)
        && let Some(token) = token_in(&header)
    {
        assert!(bytes.trim_ascii_end().ends_with(token));
        is_valid(token);
    }
}

pub fn check_access_token(header: &str, claims: &str) {
    if !is_valid(signed(header, claims).as_bytes()) {
        return;
    }
    let Some((header, claims)) = reparse(header, claims) else {
        return;
    };
    assert!(accepted().any(|algorithm| header["alg"] == algorithm));
    assert!(header.get("crit").is_none());
    assert!(!claims["sub"].as_str().unwrap().is_empty());
    if !claims["exp"].is_null() {
        assert!(claims["exp"].as_f64().unwrap() > NOW_SECONDS);
    }
    if !claims["nbf"].is_null() {
        assert!(claims["nbf"].as_f64().unwrap() <= NOW_SECONDS + 11.0);
    }
    let audiences = match &claims["aud"] {
        Value::Array(list) => list.as_slice(),
        one => std::slice::from_ref(one),
    };
    let is_ours = |audience: &str| audience.trim_end_matches('/').eq_ignore_ascii_case(URL);
    assert!(audiences.iter().filter_map(Value::as_str).any(is_ours));
}

/// A fuzzer cannot guess the public key or the token's hash, so `$KEY` and `$ATH` stand for them.
pub fn check_proof(header: &str, claims: &str) {
    let public_key = base64(KEY.public_key());
    let token_hash = base64(sha256(ACCESS_TOKEN));
    let header = header.replace("$KEY", &public_key);
    let claims = claims.replace("$ATH", &token_hash);
    let mut headers = HeaderMap::new();
    headers.insert("dpop", signed(&header, &claims).parse().unwrap());
    if !has_valid_proof(&headers, URL, ACCESS_TOKEN, now()) {
        return;
    }
    assert!(!has_valid_proof(&headers, URL, b"another", now()));
    let other_url = "https://gateway.test/other";
    assert!(!has_valid_proof(&headers, other_url, ACCESS_TOKEN, now()));

    let Some((header, claims)) = reparse(&header, &claims) else {
        return;
    };
    let proof_type = header["typ"].as_str().unwrap();
    assert!(proof_type.eq_ignore_ascii_case("dpop+jwt"));
    let stated_key = header["jwk"]["x"].as_str().unwrap();
    assert!(stated_key.starts_with(&public_key[..42]));
    assert!(header["jwk"].get("d").is_none());
    assert_eq!(claims["htm"], "POST");
    assert!(!claims["jti"].as_str().unwrap().is_empty());
    let age = NOW_SECONDS - claims["iat"].as_f64().unwrap();
    assert!((-10.5..=60.5).contains(&age));
}

/// No key, however it is made up, verifies a symmetric or an absent signature.
pub fn check_key_set(text: &[u8]) {
    let signature = base64([1; 64]);
    for key in read_key_set(text).unwrap_or_default() {
        assert!(!key.verifies("none", b"message", ""));
        assert!(!key.verifies("HS256", b"message", &signature));
        for algorithm in accepted() {
            key.verifies(algorithm, b"message", &signature);
        }
    }
}

fn is_valid(token: &[u8]) -> bool {
    let requirements = TokenRequirements {
        audiences: vec![URL.to_owned()],
        ..TokenRequirements::default()
    };
    validate_token(token, &requirements, now()).is_ok()
}

fn signed(header: &str, claims: &str) -> String {
    let signing_input = format!("{}.{}", base64(header), base64(claims));
    let signature = base64(KEY.sign(signing_input.as_bytes()));
    format!("{signing_input}.{signature}")
}

/// Returns `None` for the JSON that `serde_json` cannot hold, such as the number `1e999`.
fn reparse(header: &str, claims: &str) -> Option<(Value, Value)> {
    let header = serde_json::from_str(header).ok()?;
    let claims = serde_json::from_str(claims).ok()?;
    Some((header, claims))
}

fn now() -> Timestamp {
    Timestamp::from_second(NOW_SECONDS as i64).unwrap()
}
