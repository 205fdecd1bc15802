//! Verifying the token of a request.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use mcp_pep_common::encoding::sha256_array;
use mcp_pep_wire::json::Value;

use super::assertion::{IDENTITY_ASSERTION_TYPES, single_use};
use super::binding::Binding;
use super::claims::{Claims, ValidatedClaims};
use super::identity::VerifiedBy;
use super::introspection::Introspector;
use super::jwt::{ACCESS_TOKEN_TYPES, Jwt};
use super::signature_cache::SignatureCache;
use super::token_cache::TokenCache;
use super::{
    AuthError, Identity, IssuedToken, IssuerUnavailable, Rejection, RejectionCause, Scheme,
    SingleUseProof, TokenLimits, TokenRequirements,
};
use crate::issuer::{IssuerConfig, Key, KeySet};

/// Verifies tokens for one endpoint. A reload makes a new one, so no verdict outlives the settings
/// behind it.
pub struct Authenticator {
    issuers: Vec<Arc<KeySet>>,
    requirements: TokenRequirements,
    /// The introspection client. There is one only with a single issuer, since an opaque token
    /// does not say whose it is.
    introspector: Option<Introspector>,
    token_size: usize,
    token_cache: TokenCache,
    signatures: SignatureCache,
}

impl Authenticator {
    pub fn new(
        issuers: Vec<Arc<KeySet>>,
        requirements: TokenRequirements,
        limits: TokenLimits,
    ) -> Self {
        let mut introspector = None;
        if let [only] = issuers.as_slice()
            && let Some(config) = &only.config.introspection
        {
            introspector = Some(Introspector::new(&only.config, config));
        }
        Self {
            issuers,
            requirements,
            token_size: limits.token_size,
            token_cache: TokenCache::new(limits.for_identities(introspector.is_some())),
            signatures: SignatureCache::new(limits.max_signatures()),
            introspector,
        }
    }

    /// Extracts the scheme and the token from the one `Authorization` header.
    pub fn credentials<'h>(&self, headers: &'h HeaderMap) -> Result<(Scheme, &'h [u8]), Rejection> {
        let mut values = headers.get_all(AUTHORIZATION).into_iter();
        let Some((scheme, token)) = values.next().and_then(parse_authorization) else {
            let detail = "the request has no `Authorization: Bearer` header";
            return Err(Rejection::new(RejectionCause::NoToken, detail));
        };
        if values.next().is_some() {
            let detail = "`Authorization` came twice";
            return Err(Rejection::new(RejectionCause::Malformed, detail));
        }
        let limit = self.token_size;
        if token.len() > limit {
            let detail = format!("the token is over limits.token_size ({limit} bytes)");
            return Err(Rejection::new(RejectionCause::Malformed, detail));
        }
        Ok((scheme, token))
    }

    /// Returns the identity of a token that was verified earlier and need not be verified again.
    pub fn cached(&self, token: &[u8], now: Timestamp) -> Option<Arc<Identity>> {
        self.token_cache.get(token, now)
    }

    /// Verifies a token afresh and caches its identity. This may mean waiting for the issuer.
    pub async fn verify(&self, text: &[u8]) -> Result<Arc<Identity>, AuthError> {
        if let Some(introspector) = &self.introspector
            && let Some(issuer) = self.issuers.first()
            && needs_introspection(issuer, text)
        {
            let identity = self.introspect(introspector, &issuer.config, text).await?;
            return Ok(self.token_cache.insert(identity));
        }
        let jwt = Jwt::parse(text, ACCESS_TOKEN_TYPES)?;
        let digest = sha256_array(text);
        if let Some(known) = self.signatures.get(&digest) {
            let mut identity = self.identity_of(text, &jwt, known.key.clone())?;
            known.restore_id(&mut identity);
            return Ok(self.token_cache.insert(identity));
        }
        let identity = self.token_cache.insert(self.verify_jwt(text, &jwt).await?);
        self.signatures.insert(digest, &identity);
        Ok(identity)
    }

    /// Caches the identity of a token from the gateway's own sign-in at `issuer`. Its grant is to
    /// be looked up again at `stale_at`.
    pub fn accept_issued(
        &self,
        text: &[u8],
        issuer: &str,
        token: IssuedToken,
        stale_at: Timestamp,
    ) -> Result<Arc<Identity>, Rejection> {
        let issuer = self.issuers.iter().find(|keys| keys.config.name == issuer);
        let Some(caller) = issuer.and_then(|keys| token.caller(&keys.config)) else {
            let detail = "the issuer's `claims` settings no longer find the grant's user";
            return Err(Rejection::new(RejectionCause::BadClaims, detail));
        };
        let claims = ValidatedClaims {
            caller,
            expires: Some(token.expires),
            binding: Binding::default(),
        };
        let mut identity = Identity::new(text, claims, VerifiedBy::Introspection(stale_at));
        identity.provider_token = token.provider_token.map(Box::from);
        Ok(self.token_cache.insert(identity))
    }

    /// Verifies an ID-JAG, with which the issuer lets a client act for a user. The second result
    /// must still be checked for replay.
    pub async fn verify_identity_assertion(
        &self,
        text: &[u8],
    ) -> Result<(Identity, SingleUseProof), AuthError> {
        let jwt = Jwt::parse(text, IDENTITY_ASSERTION_TYPES)?;
        if jwt.header("typ").is_none() {
            let detail = "expected `typ` to be oauth-id-jag+jwt";
            return Err(Rejection::new(RejectionCause::NotAccessToken, detail).into());
        }
        let identity = self.verify_jwt(text, &jwt).await?;
        if identity.is_bound() {
            let detail = "it is bound to a key, and the gateway issues only bearer tokens";
            return Err(identity.reject(RejectionCause::Bound, detail).into());
        }
        let proof = single_use(&jwt.claims, Timestamp::now())
            .map_err(|detail| identity.reject(RejectionCause::BadClaims, detail))?;
        Ok((identity, proof))
    }

    /// Evicts the cached tokens that are of no more use.
    pub fn sweep(&self, now: Timestamp) {
        self.token_cache.sweep(now);
        self.signatures.sweep(now);
    }

    async fn verify_jwt(&self, text: &[u8], jwt: &Jwt<'_>) -> Result<Identity, AuthError> {
        let issuer = jwt.issuer(&self.issuers)?;
        let key = match jwt.find_signing_key(issuer) {
            Ok(key) => key,
            // The issuer may have rotated its keys since they were last fetched.
            Err(rejection) if rejection.cause == RejectionCause::UnknownKey => {
                issuer.refetch().await;
                if !issuer.is_ready() {
                    return Err(IssuerUnavailable::Keys.into());
                }
                jwt.find_signing_key(issuer)?
            }
            Err(rejection) => return Err(rejection.into()),
        };
        self.identity_of(text, jwt, key)
    }

    /// Checks the claims of a token that `key` is known to have signed.
    fn identity_of(
        &self,
        text: &[u8],
        jwt: &Jwt<'_>,
        key: Arc<Key>,
    ) -> Result<Identity, AuthError> {
        let issuer = jwt.issuer(&self.issuers)?;
        let validated = self.validate(&jwt.claims, &issuer.config)?;
        if validated.expires.is_none() {
            let detail = "the token has no `exp`";
            return Err(jwt.claims.reject(RejectionCause::BadClaims, detail).into());
        }
        Ok(Identity::new(text, validated, VerifiedBy::Signature(key)))
    }

    async fn introspect(
        &self,
        introspector: &Introspector,
        issuer: &IssuerConfig,
        text: &[u8],
    ) -> Result<Identity, AuthError> {
        // A token that says it is another issuer's is not shown to this one.
        if let Some(jwt) = Jwt::decode(text)
            && jwt.claims.get("iss").is_some()
        {
            jwt.issuer(&self.issuers)?;
        }
        let token = match str::from_utf8(text) {
            Ok(token) if !token.is_empty() => token,
            _ => {
                return Err(
                    Rejection::new(RejectionCause::Malformed, "the token is not text").into(),
                );
            }
        };
        let Some(config) = &issuer.introspection else {
            return Err(IssuerUnavailable::Introspection.into());
        };

        let requested_at = Timestamp::now();
        let Some(claims) = introspector.introspect(issuer, config, token).await else {
            return Err(IssuerUnavailable::Introspection.into());
        };
        let validated = self.validate_introspected(&claims, issuer)?;
        let stale_at = requested_at
            .checked_add(config.cache)
            .unwrap_or(requested_at);
        let verified_by = VerifiedBy::Introspection(stale_at);
        Ok(Identity::new(text, validated, verified_by))
    }

    fn validate_introspected(
        &self,
        claims: &Claims,
        issuer: &IssuerConfig,
    ) -> Result<ValidatedClaims, Rejection> {
        if claims.get("active").map(Value::raw) != Some("true") {
            let detail = "the issuer answered that the token is not active";
            return Err(Rejection::new(RejectionCause::Inactive, detail));
        }
        if let Some(iss) = claims.get("iss")
            && iss.text().as_deref() != Some(&issuer.name)
        {
            let detail = format!("expected `iss` to be {}", issuer.name);
            return Err(claims.reject(RejectionCause::UnknownIssuer, detail));
        }
        let validated = self.validate(claims, issuer)?;
        // A response with no audience and no type might describe an active refresh token.
        if claims.has_no_audience() && claims.token_types().next().is_none() {
            let detail = "expected the issuer's answer to have `aud` or `token_type`";
            return Err(claims.reject(RejectionCause::NotAccessToken, detail));
        }
        Ok(validated)
    }

    /// Validates claims by the issuer's claim names, and this endpoint's scope prefix if it has one.
    fn validate(
        &self,
        claims: &Claims,
        issuer: &IssuerConfig,
    ) -> Result<ValidatedClaims, Rejection> {
        let mut names = Cow::Borrowed(&issuer.claims);
        if !self.requirements.scope_prefix.is_empty() {
            names.to_mut().scope_prefix = self.requirements.scope_prefix.clone();
        }
        claims.validate(&issuer.name, &names, &self.requirements, Timestamp::now())
    }
}

/// Whether only the issuer can verify a token, because it publishes no keys or the token is opaque.
fn needs_introspection(issuer: &KeySet, token: &[u8]) -> bool {
    let publishes_no_keys = issuer.is_ready() && issuer.keys().is_empty();
    publishes_no_keys || Jwt::decode(token).is_none()
}

/// Splits an `Authorization` header into its scheme and token. Returns `None` for other schemes.
pub(super) fn parse_authorization(value: &HeaderValue) -> Option<(Scheme, &[u8])> {
    for (scheme, prefix) in [(Scheme::Bearer, "bearer "), (Scheme::Dpop, "dpop ")] {
        if let Some((start, token)) = value.as_bytes().split_at_checked(prefix.len())
            && start.eq_ignore_ascii_case(prefix.as_bytes())
        {
            return Some((scheme, token.trim_ascii()));
        }
    }
    None
}
