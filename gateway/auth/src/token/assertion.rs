//! The JWTs that a client brings to the gateway's token endpoint (RFC 7523).

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_wire::json::Value;
use serde_json::json;

use super::SingleUseProof;
use super::audience::matches_audience;
use super::claims::{CLOCK_SKEW, Claims};
use super::jwt::Jwt;
use crate::jwk::Jwk;

const CLIENT_ASSERTION_TYPES: &[&str] = &["JWT", "client-authentication+jwt"];
pub(super) const IDENTITY_ASSERTION_TYPES: &[&str] =
    &["oauth-id-jag+jwt", "application/oauth-id-jag+jwt"];
/// An assertion is remembered for as long as it is valid, so that time is bounded.
const MAX_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// Verifies a client's `private_key_jwt`. The result must still be checked for replay.
pub fn verify_client_assertion(
    text: &str,
    client_id: &str,
    keys: &[Jwk],
    audiences: &[String],
    now: Timestamp,
) -> Result<SingleUseProof, String> {
    let jwt = Jwt::parse(text.as_bytes(), CLIENT_ASSERTION_TYPES)
        .map_err(|rejection| rejection.detail)?;
    if !keys.iter().any(|key| jwt.is_signed_by(key)) {
        return Err("none of the client's keys made its signature".into());
    }
    for name in ["iss", "sub"] {
        if jwt.claims.text(name).as_deref() != Some(client_id) {
            return Err(format!("expected `{name}` to be the client's id"));
        }
    }
    if !matches_audience(jwt.claims.get("aud"), audiences) {
        return Err(format!("expected `aud` to be {}", audiences.join(" or ")));
    }
    single_use(&jwt.claims, now)
}

/// Checks what both kinds of assertion need, and names the assertion so that a replay is seen.
pub(super) fn single_use(claims: &Claims, now: Timestamp) -> Result<SingleUseProof, String> {
    // Each of several audiences could replay the assertion to the others.
    if claims
        .get("aud")
        .into_iter()
        .flat_map(Value::elements)
        .count()
        > 1
    {
        return Err("expected `aud` to name the gateway alone".into());
    }
    let time = |name| claims.timestamp(name).map_err(|rejection| rejection.detail);
    let expires = time("exp")?.ok_or("it has no `exp`")?;
    claims
        .check_validity_period(time("nbf")?, Some(expires), now)
        .map_err(|rejection| rejection.detail)?;
    let lifetime = now.duration_until(expires);
    if lifetime > MAX_LIFETIME + CLOCK_SKEW {
        return Err("it is valid for more than an hour".into());
    }
    let jti = claims.text("jti").filter(|jti| !jti.is_empty());
    let name = json!([claims.text("iss"), jti.ok_or("it has no `jti`")?]);
    Ok(SingleUseProof {
        name: base64(sha256(name.to_string())),
        ttl: lifetime.unsigned_abs() + Duration::from_secs(60),
        valid_from: time("iat")?.unwrap_or(now),
    })
}
