//! Verifying the token of a request.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use mcp_pep_policy::ClaimNames;
use mcp_pep_wire::json::Value;

use super::claims::{Claims, ValidatedClaims};
use super::identity::VerifiedBy;
use super::introspection::Introspector;
use super::jwt::{ACCESS_TOKEN_TYPES, Jwt};
use super::token_cache::TokenCache;
use super::{
    Acceptance, AuthError, Cause, Identity, IssuerUnavailable, Rejection, Scheme, TokenLimits,
};
use crate::issuer::{IssuerConfig, KeySet};

/// Verifies tokens for one endpoint. A reload makes a new one, so no verdict outlives the settings
/// behind it.
pub struct Authenticator {
    issuers: Vec<Arc<KeySet>>,
    acceptance: Acceptance,

    /// Only where there is one issuer, since an opaque token does not say whose it is.
    introspector: Option<Introspector>,
    token_size: usize,
    token_cache: TokenCache,
}

impl Authenticator {
    pub fn new(issuers: Vec<Arc<KeySet>>, acceptance: Acceptance, limits: TokenLimits) -> Self {
        let mut introspector = None;
        if let [only] = issuers.as_slice()
            && let Some(config) = &only.config.introspection
        {
            introspector = Some(Introspector::new(&only.config, config));
        }
        Self {
            issuers,
            acceptance,
            introspector,
            token_size: limits.token_size,
            token_cache: TokenCache::new(limits),
        }
    }

    /// The one token in `headers`.
    pub fn credentials<'h>(&self, headers: &'h HeaderMap) -> Result<(Scheme, &'h [u8]), Rejection> {
        let mut values = headers.get_all(AUTHORIZATION).into_iter();
        let value = values
            .next()
            .map(http::HeaderValue::as_bytes)
            .unwrap_or_default();
        let after = |name: &[u8]| {
            value
                .split_at_checked(name.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(name))
                .map(|(_, token)| token.trim_ascii())
        };
        let found = after(b"bearer ")
            .map(|token| (Scheme::Bearer, token))
            .or_else(|| Some((Scheme::Dpop, after(b"dpop ")?)));
        let (scheme, token) = found.ok_or_else(|| {
            Rejection::new(Cause::NoToken, "no `Authorization: Bearer` header came")
        })?;
        if values.next().is_some() {
            return Err(Rejection::new(
                Cause::Malformed,
                "`Authorization` came twice",
            ));
        }
        if token.len() > self.token_size {
            return Err(Rejection::new(
                Cause::Malformed,
                format!(
                    "the token is over limits.token_size ({} bytes)",
                    self.token_size
                ),
            ));
        }
        Ok((scheme, token))
    }

    pub fn cached(&self, token: &[u8], now: Timestamp) -> Option<Arc<Identity>> {
        self.token_cache.get(token, now)
    }

    /// Verifies a token afresh, which may mean waiting for its issuer.
    pub async fn verify(&self, text: &[u8]) -> Result<Arc<Identity>, AuthError> {
        let (accepted, verified_by) = match (&self.introspector, self.issuers.first()) {
            (Some(introspector), Some(issuer))
                if (issuer.is_ready() && issuer.keys().is_empty())
                    || Jwt::decode(text).is_none() =>
            {
                self.introspect(introspector, &issuer.config, text).await?
            }
            _ => self.verify_jwt(text).await?,
        };
        Ok(self
            .token_cache
            .insert(Identity::new(text, accepted, verified_by)))
    }

    fn validate(
        &self,
        claims: &Claims,
        issuer: &IssuerConfig,
    ) -> Result<ValidatedClaims, Rejection> {
        let prefixed = (!self.acceptance.scope_prefix.is_empty()).then(|| ClaimNames {
            scope_prefix: self.acceptance.scope_prefix.clone(),
            ..issuer.claims.clone()
        });
        claims.validate(
            &issuer.name,
            prefixed.as_ref().unwrap_or(&issuer.claims),
            &self.acceptance,
            Timestamp::now(),
        )
    }

    async fn verify_jwt(&self, text: &[u8]) -> Result<(ValidatedClaims, VerifiedBy), AuthError> {
        let token = Jwt::parse(text, ACCESS_TOKEN_TYPES)?;
        let issuer = token.issuer(&self.issuers)?;
        let key = match token.find_signing_key(issuer) {
            Err(rejection) if rejection.cause == Cause::UnknownKey => {
                issuer.look_again().await;
                if !issuer.is_ready() {
                    return Err(IssuerUnavailable::Keys.into());
                }
                token.find_signing_key(issuer)?
            }
            verdict => verdict?,
        };
        match self.validate(&token.claims, &issuer.config)? {
            ValidatedClaims { expires: None, .. } => Err(token
                .claims
                .reject(Cause::BadClaims, "the token has no `exp`")
                .into()),
            accepted => Ok((accepted, VerifiedBy::Signature(key))),
        }
    }

    async fn introspect(
        &self,
        introspector: &Introspector,
        issuer: &IssuerConfig,
        text: &[u8],
    ) -> Result<(ValidatedClaims, VerifiedBy), AuthError> {
        // A token that says it is another issuer's is not shown to this one.
        Jwt::decode(text)
            .filter(|token| token.claims.get("iss").is_some())
            .map(|token| token.issuer(&self.issuers))
            .transpose()?;
        let token = str::from_utf8(text).ok().filter(|token| !token.is_empty());
        let token =
            token.ok_or_else(|| Rejection::new(Cause::Malformed, "the token is not text"))?;
        let (config, requested_at) = (
            issuer
                .introspection
                .as_ref()
                .ok_or(IssuerUnavailable::Introspection)?,
            Timestamp::now(),
        );
        let claims = introspector
            .introspect(issuer, config, token)
            .await
            .ok_or(IssuerUnavailable::Introspection)?;
        if claims.get("active").map(Value::raw) != Some("true") {
            return Err(Rejection::new(
                Cause::Inactive,
                "the issuer answered that the token is not active",
            )
            .into());
        }
        if claims
            .get("iss")
            .is_some_and(|named| named.text().as_deref() != Some(&issuer.name))
        {
            return Err(claims
                .reject(
                    Cause::UnknownIssuer,
                    format!("expected `iss` to be {}", issuer.name),
                )
                .into());
        }
        let accepted = self.validate(&claims, issuer)?;
        // An active refresh token is described just so.
        if claims.has_no_audience() && claims.token_types().next().is_none() {
            let detail = "expected the issuer's answer to have `aud` or `token_type`";
            return Err(claims.reject(Cause::NotAccessToken, detail).into());
        }
        Ok((
            accepted,
            VerifiedBy::Introspection(
                requested_at
                    .checked_add(config.cache)
                    .unwrap_or(requested_at),
            ),
        ))
    }

    pub fn sweep(&self, now: Timestamp) {
        self.token_cache.sweep(now);
    }
}
