//! Verifying a DPoP proof (RFC 9449, 4.3). An error here is a rejection's detail.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, sha256};
use url::{Position, Url};

use super::audience::same_audience;
use super::claims::{CLOCK_SKEW, Claims};
use super::jwt::Jwt;
use super::rejection::display_value;
use crate::jwk::{Jwk, thumbprint};

static DPOP: HeaderName = HeaderName::from_static("dpop");
pub(super) const MAX_PROOF_AGE: Duration = Duration::from_secs(60);
const MAX_PROOF_BYTES: usize = 8192;

/// The request and the access token that a proof must have been made for.
pub(super) struct ProofTarget<'a> {
    pub(super) method: &'a Method,
    pub(super) url: &'a str,
    pub(super) access_token: &'a [u8],
}

/// A proof that is valid for its request. It may still be a replay, or be signed by the wrong key.
pub(super) struct VerifiedProof {
    pub(super) key_thumbprint: String,
    pub(super) jti: String,
    /// The first time at which the proof could be accepted.
    pub(super) valid_from: Timestamp,
}

/// Verifies the one proof in `headers`.
pub(super) fn verify_proof(
    headers: &HeaderMap,
    target: &ProofTarget<'_>,
    now: Timestamp,
) -> Result<VerifiedProof, String> {
    let text = proof_header(headers)?;
    let proof = Jwt::parse(text.as_bytes(), &["dpop+jwt"])
        .map_err(|rejection| format!("the proof: {}", rejection.detail))?;
    if proof.header("typ").is_none() {
        return Err("the proof: expected `typ` to be dpop+jwt".into());
    }
    check_claims(&proof.claims, target, now)?;
    let (key, key_thumbprint) =
        embedded_key(&proof).ok_or("expected the proof's `jwk` to be a public key")?;
    if !proof.is_signed_by(&key) {
        return Err("the proof's signature is not valid".into());
    }
    let jti = proof.claims.text("jti").unwrap_or_default().into_owned();
    Ok(VerifiedProof {
        key_thumbprint,
        jti,
        valid_from: valid_from(&proof.claims).unwrap_or(Timestamp::MIN),
    })
}

fn valid_from(claims: &Claims) -> Option<Timestamp> {
    let seconds = claims.get("iat")?.raw().parse::<f64>().ok()?;
    let issued_at = Timestamp::from_second(seconds as i64).ok()?;
    issued_at.checked_sub(CLOCK_SKEW).ok()
}

fn proof_header(headers: &HeaderMap) -> Result<&HeaderValue, String> {
    let values = headers.get_all(&DPOP);
    let count = values.iter().count();
    let text = match values.iter().next() {
        Some(text) if count == 1 => text,
        _ => return Err(format!("expected one DPoP header, but got {count}")),
    };
    if text.len() > MAX_PROOF_BYTES {
        return Err(format!("the proof is over {MAX_PROOF_BYTES} bytes"));
    }
    Ok(text)
}

fn check_claims(claims: &Claims, target: &ProofTarget<'_>, now: Timestamp) -> Result<(), String> {
    let text = |name| claims.text(name).unwrap_or_default();
    if text("htm") != target.method.as_str() {
        return Err(mismatch(claims, "htm", target.method.as_str()));
    }
    if !matches_url(&text("htu"), target.url) {
        return Err(mismatch(claims, "htu", target.url));
    }
    if !is_recent(claims, now) {
        return Err(mismatch(claims, "iat", "in the last minute"));
    }
    if text("jti").is_empty() {
        return Err(mismatch(claims, "jti", "text"));
    }
    // The `ath` that came is not shown, since a careless client might put the token itself there.
    if text("ath") != base64(sha256(target.access_token)) {
        return Err("the proof's `ath` is not this token's hash".into());
    }
    Ok(())
}

/// Describes a claim that does not have the expected value.
fn mismatch(claims: &Claims, name: &str, expected: &str) -> String {
    let actual = match claims.get(name) {
        Some(value) => display_value(value),
        None => "none".to_owned(),
    };
    format!("expected the proof's `{name}` to be {expected}, but got {actual}")
}

/// Whether `htu`, without its query and fragment, is the request's URL.
fn matches_url(htu: &str, request_url: &str) -> bool {
    Url::parse(htu).is_ok_and(|url| same_audience(request_url, &url[..Position::AfterPath]))
}

/// Whether `iat` is at most [`MAX_PROOF_AGE`] ago, and at most [`CLOCK_SKEW`] ahead.
fn is_recent(claims: &Claims, now: Timestamp) -> bool {
    let Some(claim) = claims.get("iat") else {
        return false;
    };
    let Ok(issued_at) = claim.raw().parse::<f64>() else {
        return false;
    };
    let age = now.as_second() as f64 - issued_at;
    -CLOCK_SKEW.as_secs_f64() <= age && age <= MAX_PROOF_AGE.as_secs_f64()
}

/// The public key in the proof's header, with its thumbprint.
fn embedded_key(proof: &Jwt<'_>) -> Option<(Jwk, String)> {
    let text = proof.header.root().get("jwk")?.raw();
    let jwk: serde_json::Value = serde_json::from_str(text).ok()?;
    let is_private = jwk.get("d").is_some();
    if is_private {
        return None;
    }
    Some((Jwk::read(&jwk)?, thumbprint(&jwk)?))
}
