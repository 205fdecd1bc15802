use mcp_pep_wire::json::Value;

use super::claims::display_value;

/// Why a token was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    NoToken,
    Malformed,
    Algorithm,
    NotAccessToken,
    UnknownIssuer,
    UnknownKey,
    BadSignature,
    Expired,
    NotYetValid,
    WrongAudience,
    BadClaims,
    Bound,
    Unbound,
    BadProof,
    Inactive,
}

impl Cause {
    /// Its name in records and metrics, and what the caller is told.
    pub fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::NoToken => ("no_token", "This server needs a bearer token."),
            Self::Malformed => ("malformed_token", "The token is not a well-formed JWT."),
            Self::Algorithm => (
                "algorithm",
                "The token's signature algorithm is not accepted.",
            ),
            Self::NotAccessToken => ("not_access_token", "The token is not an access token."),
            Self::UnknownIssuer => (
                "unknown_issuer",
                "This server does not trust the token's issuer.",
            ),
            Self::UnknownKey => (
                "unknown_key",
                "The token's key is not among its issuer's keys.",
            ),
            Self::BadSignature => ("bad_signature", "The token's signature is not valid."),
            Self::Expired => ("expired", "The token has expired."),
            Self::NotYetValid => ("not_yet_valid", "The token is not valid yet."),
            Self::WrongAudience => (
                "wrong_audience",
                "The token was not issued for this server.",
            ),
            Self::BadClaims => (
                "bad_claims",
                "The token lacks a claim that this server needs.",
            ),
            Self::Unbound => (
                "unbound_token",
                "This call needs a DPoP token and its proof.",
            ),
            Self::BadProof => (
                "bad_proof",
                "The DPoP proof is not valid, or was used before.",
            ),
            Self::Inactive => ("inactive", "The token's issuer says that it is not active."),
            Self::Bound => (
                "bound_token",
                "The token is bound to a key or certificate that this request does not show.",
            ),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rejection {
    pub cause: Cause,
    /// For the operator: what was expected, and what came.
    pub detail: String,
    /// What the token says of itself, cut short. None of it can be trusted.
    pub unverified: Vec<(&'static str, String)>,
}

impl Rejection {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            unverified: Vec::new(),
        }
    }

    pub(super) fn with_claims(self, claims: Value<'_>) -> Self {
        let names = [
            "iss",
            "aud",
            "sub",
            "client_id",
            "azp",
            "cid",
            "appid",
            "exp",
            "nbf",
        ]
        .into_iter();
        Self {
            unverified: names
                .filter_map(|name| Some((name, display_value(claims.get(name)?))))
                .collect(),
            ..self
        }
    }
}
