//! Admits only requests that carry a JWT made for this server.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use crate::DemoError;

const KEY_SET_TIMEOUT: Duration = Duration::from_secs(5);
const CLOCK_LEEWAY_SECONDS: u64 = 5;
const NO_TOKEN: &str = r#"Bearer realm="upstream-demo""#;
const INVALID_TOKEN: &str = r#"Bearer realm="upstream-demo", error="invalid_token""#;

/// Whose tokens a server accepts.
#[derive(Clone, Debug)]
pub struct Trust {
    /// The required `iss`.
    pub issuer: String,
    /// The issuer's key set, fetched when a token names a key that is not yet known.
    pub jwks_url: String,
    /// The required `aud`.
    pub audience: String,
}

pub(crate) struct Guard {
    issuer: String,
    audience: String,
    jwks_url: Url,
    http: reqwest::Client,
    keys: Mutex<JwkSet>,
    last_claims: Mutex<Option<Value>>,
}

#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("only ES256 and RS256 are accepted")]
    Algorithm,
    #[error("the token names no trusted key")]
    UnknownKey,
    #[error("the key set is unavailable")]
    KeySet(#[from] reqwest::Error),
    #[error("the token is not valid: {0}")]
    Token(#[from] jsonwebtoken::errors::Error),
}

impl Guard {
    pub(crate) fn new(
        Trust {
            issuer,
            jwks_url,
            audience,
        }: Trust,
    ) -> Result<Self, DemoError> {
        let jwks_url =
            Url::parse(&jwks_url).map_err(|error| DemoError::KeySetUrl(jwks_url, error))?;
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .timeout(KEY_SET_TIMEOUT);
        if jwks_url.scheme() == "http" {
            // Loading the system's CA certificates fails on a host that has none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            issuer,
            audience,
            jwks_url,
            http: builder.build()?,
            keys: Mutex::new(JwkSet { keys: Vec::new() }),
            last_claims: Mutex::new(None),
        })
    }

    pub(crate) fn last_claims(&self) -> Option<Value> {
        self.last_claims.lock().clone()
    }

    async fn verify(&self, token: &str) -> Result<Value, Rejection> {
        let header = jsonwebtoken::decode_header(token)?;
        if !matches!(header.alg, Algorithm::ES256 | Algorithm::RS256) {
            return Err(Rejection::Algorithm);
        }
        let key = self.key(&header.kid.ok_or(Rejection::UnknownKey)?).await?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["aud", "exp", "iss"]);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_LEEWAY_SECONDS;
        Ok(jsonwebtoken::decode(token, &key, &validation)?.claims)
    }

    async fn key(&self, kid: &str) -> Result<DecodingKey, Rejection> {
        if self.keys.lock().find(kid).is_none() {
            let response = self.http.get(self.jwks_url.clone()).send().await?;
            let fetched = response.error_for_status()?.json().await?;
            *self.keys.lock() = fetched;
        }
        let keys = self.keys.lock();
        let key = keys.find(kid).ok_or(Rejection::UnknownKey)?;
        Ok(DecodingKey::from_jwk(key)?)
    }
}

pub(crate) async fn require_token(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let Some(token) = credentials(request.headers(), "Bearer") else {
        return unauthorized(NO_TOKEN, "a bearer token is required".to_owned());
    };
    match guard.verify(token).await {
        Ok(claims) => {
            *guard.last_claims.lock() = Some(claims);
            next.run(request).await
        }
        Err(rejection) => unauthorized(INVALID_TOKEN, rejection.to_string()),
    }
}

/// What follows `scheme` in the `Authorization` header.
pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (sent_scheme, credentials) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    sent_scheme
        .eq_ignore_ascii_case(scheme)
        .then_some(credentials.trim_start())
}

fn unauthorized(challenge: &'static str, reason: String) -> Response {
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, challenge)],
        reason,
    )
        .into_response()
}
