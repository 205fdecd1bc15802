//! Why a token was rejected, in words for the caller and for the operator.

use mcp_pep_common::text::truncated;
use mcp_pep_policy::Caller;
use mcp_pep_wire::json::Value;

/// The claims that a rejection quotes, to help the operator tell which token came.
const REPORTED_CLAIMS: &[&str] = &[
    "iss",
    "aud",
    "sub",
    "client_id",
    "azp",
    "cid",
    "appid",
    "exp",
    "nbf",
];
const REPORTED_HEADER_PARAMETERS: &[&str] = &["alg", "typ", "kid"];

/// Why a token was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RejectionCause {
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

impl RejectionCause {
    /// The cause's name in records and metrics, and the message for the caller.
    pub fn code_and_message(self) -> (&'static str, &'static str) {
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
                "The token is bound to a key or certificate that this request does not present.",
            ),
        }
    }
}

/// A rejected token: the cause, and the details for the operator.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub cause: RejectionCause,
    /// An explanation for the operator of what was expected and what came.
    pub detail: String,
    /// Some of the token's claims and header parameters, truncated. None of them can be trusted.
    pub unverified: Vec<(&'static str, String)>,
}

impl Rejection {
    pub fn new(cause: RejectionCause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            unverified: Vec::new(),
        }
    }

    /// Quotes the user and the agent as the issuer's `claims` read them, unless a quoted claim has
    /// the name already. An operator knows a caller by these names.
    pub(super) fn with_caller(mut self, caller: Option<&Caller>) -> Self {
        let user = caller.map(|caller| &caller.user);
        let agent = caller.and_then(|caller| caller.agent.as_ref());
        for (key, name) in [("user", user), ("agent", agent)] {
            if let Some(name) = name.map(|name| truncated(name).into_owned())
                && self.unverified.iter().all(|(_, quoted)| *quoted != name)
            {
                self.unverified.push((key, name));
            }
        }
        self
    }

    /// Quotes the token's claims in the rejection.
    pub(super) fn with_claims(self, claims: Value<'_>) -> Self {
        self.with_members(claims, REPORTED_CLAIMS)
    }

    /// Quotes the token's header in the rejection.
    pub(super) fn with_header(self, header: Value<'_>) -> Self {
        self.with_members(header, REPORTED_HEADER_PARAMETERS)
    }

    fn with_members(mut self, object: Value<'_>, names: &[&'static str]) -> Self {
        for &name in names {
            if let Some(value) = object.get(name) {
                self.unverified.push((name, display_value(value)));
            }
        }
        self
    }
}

/// Formats a value from a token for a message: a string as its text and anything else as JSON,
/// both truncated.
pub(super) fn display_value(value: Value<'_>) -> String {
    let text = value.text().unwrap_or(value.raw().into());
    truncated(&text).into_owned()
}
