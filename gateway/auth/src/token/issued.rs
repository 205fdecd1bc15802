//! The access tokens of the gateway's own sign-in, and the caller that each stands for.
//!
//! They are encrypted references to a grant in the store, and no JWTs. So none can pass as a token
//! that the gateway mints for an upstream, and no minted token can pass as one of them.

use jiff::Timestamp;
use mcp_pep_policy::{Caller, ClaimNames};
use serde_json::{Map, Value};

use super::claims::parse_json_object;
use crate::issuer::IssuerConfig;

pub const ISSUED_TOKEN_PREFIX: &str = "mcp_pep_at_";

/// These describe one of the provider's tokens or its client, and say nothing of the person.
const TOKEN_CLAIMS: [&str; 21] = [
    "aud",
    "exp",
    "nbf",
    "iat",
    "jti",
    "nonce",
    "at_hash",
    "c_hash",
    "s_hash",
    "azp",
    "cid",
    "appid",
    "client_id",
    "scope",
    "scp",
    "cnf",
    "typ",
    "token_use",
    "token_type",
    "resource",
    "may_act",
];

/// What the store says of one access token.
pub struct IssuedToken {
    pub user: String,
    /// What [`person_claims`] returned.
    pub claims: Map<String, Value>,
    pub client: String,
    pub resource: String,
    pub scopes: Vec<String>,
    pub expires: Timestamp,
    pub provider_token: Option<String>,
}

/// Gathers what verified tokens say of their person. Of two values for a claim, the first counts.
pub fn person_claims<'a>(tokens: impl IntoIterator<Item = &'a Caller>) -> Map<String, Value> {
    let mut all = Map::new();
    for token in tokens {
        let claims: Map<_, _> = serde_json::from_str(token.claims.root().raw()).unwrap_or_default();
        for (name, value) in claims {
            if !TOKEN_CLAIMS.contains(&name.as_str()) {
                all.entry(name).or_insert(value);
            }
        }
    }
    all
}

impl IssuedToken {
    /// The user, roles and claims are the provider's. The client and the scopes are the gateway's.
    ///
    /// Returns `None` if the issuer's `claims` settings no longer find the same user.
    pub fn caller(&self, issuer: &IssuerConfig) -> Option<Caller> {
        let mut claims = self.claims.clone();
        claims.insert("aud".into(), self.resource.as_str().into());
        claims.insert("exp".into(), self.expires.as_second().into());
        claims.insert("client_id".into(), self.client.as_str().into());
        claims.insert("scope".into(), self.scopes.join(" ").into());
        let names = ClaimNames {
            user: issuer.claims.user.clone(),
            roles: issuer.claims.roles.clone(),
            ..ClaimNames::default()
        };
        let claims = parse_json_object(Value::Object(claims).to_string().as_bytes())?;
        let caller = Caller::from_claims(&issuer.name, claims, &names).ok()?;
        (caller.user == self.user).then_some(caller)
    }
}
