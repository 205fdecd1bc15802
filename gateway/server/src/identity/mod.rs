//! Who is calling: tokens, the keys that vouch for them, and where clients learn to get one.

mod claims;
mod fetch;
mod introspection;
mod jwk;
mod key_set;
mod metadata;
mod possession;
mod rejection;
mod token;
mod token_cache;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_wire::json::Value;

use claims::{Accepted, Claims};
use introspection::Introspector;
pub(crate) use jwk::{Jwk, read_key_set, thumbprint};
use key_set::Key;
pub(crate) use key_set::KeySet;
pub(crate) use metadata::Metadata;
use possession::Binding;
pub(crate) use possession::{Presentation, Scheme};
pub(crate) use rejection::{Cause, Rejection};
use token::{ACCESS_TOKEN_TYPES, Token};
use token_cache::TokenCache;

use crate::config::{IssuerConfig, Limits, ServerConfig};
use crate::credential::CredentialSlot;
use crate::keys::Owner;
use crate::refusal::{Outage, Refusal};

static TAGS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A verified token, with all that is worked out once from it.
pub(crate) struct Identity {
    pub(crate) token: Arc<[u8]>,
    pub(crate) caller: Caller,
    pub(crate) owner: Owner,
    /// Stands for the caller at every server, in this process.
    pub(crate) tag: u64,
    pub(crate) expires: Timestamp,
    /// The caller as audit records name it.
    pub(crate) audit_fields: String,
    pub(crate) credential: Arc<CredentialSlot>,
    binding: Binding,
    evidence: Evidence,
}

enum Evidence {
    Signature(Arc<Key>),
    /// The issuer's word, which is believed until this time.
    Introspection(Timestamp),
}

impl Identity {
    pub(crate) fn is_valid(&self, now: Timestamp) -> bool {
        now < self.expires
            && !matches!(&self.evidence, Evidence::Signature(key) if key.is_withdrawn())
    }

    /// Whether it is time to ask the issuer again.
    pub(crate) fn is_stale(&self, now: Timestamp) -> bool {
        matches!(self.evidence, Evidence::Introspection(until) if until <= now)
    }
}

/// Whose tokens are for this door.
struct Acceptance {
    audiences: Vec<String>,
    /// Those whose tokens pass with no audience at all.
    clients: Vec<String>,
    takes_id_tokens: bool,
}

impl Acceptance {
    fn is_named_by(&self, audience: Option<Value<'_>>) -> bool {
        let named = audience
            .into_iter()
            .flat_map(|audience| audience.elements().chain([audience]));
        named.filter_map(Value::text).any(|named| {
            self.audiences
                .iter()
                .any(|ours| token::same_audience(ours, &named))
        })
    }
}

/// One server's door. A reload makes a new one, so no verdict outlives the settings behind it.
pub(crate) struct Authenticator {
    server: String,
    issuers: Vec<Arc<KeySet>>,
    acceptance: Acceptance,
    scope_prefix: String,
    /// Only where there is one issuer, since an opaque token does not say whose it is.
    introspector: Option<Introspector>,
    token_size: usize,
    token_cache: TokenCache,
}

impl Authenticator {
    pub(crate) fn new(
        server: &str,
        issuers: Vec<Arc<KeySet>>,
        audiences: Vec<String>,
        limits: &Limits,
    ) -> Self {
        let introspector = match issuers.as_slice() {
            [only] => only
                .config
                .introspection
                .as_ref()
                .map(|config| Introspector::new(&only.config, config)),
            _ => None,
        };
        let acceptance = Acceptance {
            audiences,
            clients: Vec::new(),
            takes_id_tokens: true,
        };
        Self {
            server: server.to_owned(),
            issuers,
            acceptance,
            scope_prefix: String::new(),
            introspector,
            token_size: limits.token_size,
            token_cache: TokenCache::new(limits),
        }
    }

    pub(crate) fn of_server(mut self, server: &ServerConfig) -> Self {
        self.acceptance = Acceptance {
            clients: server.clients.clone(),
            takes_id_tokens: false,
            ..self.acceptance
        };
        Self {
            scope_prefix: server.scope_prefix.clone(),
            ..self
        }
    }

    /// The one token in `headers`.
    pub(crate) fn credentials<'h>(
        &self,
        headers: &'h HeaderMap,
    ) -> Result<(Scheme, &'h [u8]), Rejection> {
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

    pub(crate) fn cached(&self, token: &[u8], now: Timestamp) -> Option<Arc<Identity>> {
        self.token_cache.get(token, now)
    }

    /// Whether a token, verified elsewhere, is also meant for this door.
    pub(crate) fn is_audience_of(&self, identity: &Identity) -> bool {
        self.acceptance
            .is_named_by(identity.caller.claims.root().get("aud"))
    }

    /// Verifies a token afresh, which may mean waiting for its issuer.
    pub(crate) async fn verify(&self, text: &[u8]) -> Result<Arc<Identity>, Refusal> {
        let (
            Accepted {
                caller,
                expires,
                binding,
            },
            evidence,
        ) = match (&self.introspector, self.issuers.first()) {
            (Some(introspector), Some(issuer))
                if (issuer.is_ready() && issuer.keys().is_empty())
                    || Token::split(text).is_none() =>
            {
                self.introspect(introspector, &issuer.config, text).await?
            }
            _ => self.check_signature(text).await?,
        };
        Ok(self.token_cache.keep(Identity {
            token: text.into(),
            owner: Owner::of(&self.server, &caller),
            tag: TAGS.hash_one((&caller.issuer, &caller.user, &caller.client, &caller.agent)),
            audit_fields: crate::audit::caller_fields(&caller),
            credential: Arc::default(),
            expires: expires.unwrap_or(Timestamp::MAX),
            caller,
            binding,
            evidence,
        }))
    }

    fn accept(&self, claims: &Claims, issuer: &IssuerConfig) -> Result<Accepted, Rejection> {
        let prefixed = (!self.scope_prefix.is_empty()).then(|| ClaimNames {
            scope_prefix: self.scope_prefix.clone(),
            ..issuer.claims.clone()
        });
        claims.accept(
            &issuer.name,
            prefixed.as_ref().unwrap_or(&issuer.claims),
            &self.acceptance,
            Timestamp::now(),
        )
    }

    async fn check_signature(&self, text: &[u8]) -> Result<(Accepted, Evidence), Refusal> {
        let token = Token::parse(text, ACCESS_TOKEN_TYPES)?;
        let issuer = token.issuer(&self.issuers)?;
        let key = match token.signed_by(issuer) {
            Err(rejection) if rejection.cause == Cause::UnknownKey => {
                issuer.look_again().await;
                if !issuer.is_ready() {
                    return Err(Outage::IssuerKeys.into());
                }
                token.signed_by(issuer)?
            }
            verdict => verdict?,
        };
        match self.accept(&token.claims, &issuer.config)? {
            Accepted { expires: None, .. } => Err(token
                .claims
                .reject(Cause::BadClaims, "the token has no `exp`")
                .into()),
            accepted => Ok((accepted, Evidence::Signature(key))),
        }
    }

    async fn introspect(
        &self,
        introspector: &Introspector,
        issuer: &IssuerConfig,
        text: &[u8],
    ) -> Result<(Accepted, Evidence), Refusal> {
        // A token that says it is another issuer's is not shown to this one.
        Token::split(text)
            .filter(|token| token.claims.get("iss").is_some())
            .map(|token| token.issuer(&self.issuers))
            .transpose()?;
        let token = str::from_utf8(text).ok().filter(|token| !token.is_empty());
        let token =
            token.ok_or_else(|| Rejection::new(Cause::Malformed, "the token is not text"))?;
        let (config, asked) = (
            issuer.introspection.as_ref().ok_or(Outage::Introspection)?,
            Timestamp::now(),
        );
        let claims = introspector
            .ask(issuer, config, token)
            .await
            .ok_or(Outage::Introspection)?;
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
        let accepted = self.accept(&claims, issuer)?;
        // An active refresh token is described just so.
        if claims.names_no_audience() && claims.kinds().next().is_none() {
            let detail = "expected the issuer's answer to have `aud` or `token_type`";
            return Err(claims.reject(Cause::NotAccessToken, detail).into());
        }
        Ok((
            accepted,
            Evidence::Introspection(asked.checked_add(config.cache).unwrap_or(asked)),
        ))
    }

    pub(crate) fn sweep(&self, now: Timestamp) {
        self.token_cache.sweep(now);
    }
}
