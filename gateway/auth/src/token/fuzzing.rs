//! The private parsers of tokens and proofs, as `tests/fuzz` calls them.

use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use mcp_pep_policy::{Caller, ClaimNames};

use super::authenticator::parse_authorization;
use super::dpop::{ProofTarget, verify_proof};
use super::jwt::{ACCESS_TOKEN_TYPES, Jwt};
use super::{Rejection, TokenRequirements};

/// Returns the token in an `Authorization` header.
pub fn token_in(authorization: &HeaderValue) -> Option<&[u8]> {
    let (_scheme, token) = parse_authorization(authorization)?;
    Some(token)
}

/// Checks everything about an access token but its issuer and its signature.
pub fn validate_token(
    token: &[u8],
    requirements: &TokenRequirements,
    now: Timestamp,
) -> Result<Caller, Rejection> {
    let jwt = Jwt::parse(token, ACCESS_TOKEN_TYPES)?;
    let names = ClaimNames::default();
    let validated = jwt.claims.validate("issuer", &names, requirements, now)?;
    Ok(validated.caller)
}

/// Whether `headers` have a valid DPoP proof for a POST to `url`.
pub fn has_valid_proof(headers: &HeaderMap, url: &str, token: &[u8], now: Timestamp) -> bool {
    let target = ProofTarget {
        method: &Method::POST,
        url,
        access_token: token,
    };
    verify_proof(headers, &target, now).is_ok()
}
