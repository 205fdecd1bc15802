//! The token endpoint: client credentials (RFC 6749) for a named resource (RFC 8707), or a sign-in's code.

use std::sync::Arc;

use aws_lc_rs::{constant_time::verify_slices_are_equal, rand};
use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::{DemoClient, Issuer, sign_in};
use crate::guard::credentials;

const LIFETIME_SECONDS: u64 = 8 * 60 * 60;

pub(super) enum OAuthError {
    Request(&'static str),
    Client,
    Grant,
    GrantType,
    Scope,
    Target,
    Server,
}

pub(super) struct Parameters(pub(super) Vec<(String, String)>);

pub(super) async fn endpoint(
    State(issuer): State<Arc<Issuer>>,
    headers: HeaderMap,
    form: Result<Form<Vec<(String, String)>>, FormRejection>,
) -> impl IntoResponse {
    let answer = form
        .map_err(|_| OAuthError::Request("the body must be application/x-www-form-urlencoded"))
        .and_then(|Form(pairs)| grant(&issuer, &headers, &Parameters(pairs)));
    ([(header::CACHE_CONTROL, "no-store")], answer.map(Json))
}

fn grant(
    issuer: &Issuer,
    headers: &HeaderMap,
    parameters: &Parameters,
) -> Result<Value, OAuthError> {
    match parameters.one("grant_type")? {
        Some("client_credentials") => {}
        Some("authorization_code") => return sign_in::redeem(issuer, parameters),
        Some(_) => return Err(OAuthError::GrantType),
        None => return Err(OAuthError::Request("grant_type is required")),
    }
    let client = authenticate(&issuer.clients, headers, parameters)?;
    let scope = granted_scope(client, parameters.one("scope")?)?;
    let now = jsonwebtoken::get_current_timestamp();

    let mut claims = client.claims.clone();
    claims.entry("sub").or_insert_with(|| json!(client.id));
    let issued = [
        ("iss", json!(issuer.url)),
        ("aud", audience(parameters)?),
        ("client_id", json!(client.id)),
        ("scope", json!(scope)),
        ("iat", json!(now)),
        ("exp", json!(now + LIFETIME_SECONDS)),
        ("jti", json!(random_text()?)),
    ];
    claims.extend(issued.map(|(name, value)| (name.to_owned(), value)));
    let token = issuer
        .signer
        .sign(&claims.into())
        .map_err(|_| OAuthError::Server)?;
    Ok(
        json!({ "access_token": token, "token_type": "Bearer", "expires_in": LIFETIME_SECONDS, "scope": scope }),
    )
}

pub(super) fn random_text() -> Result<String, OAuthError> {
    let mut bytes = [0; 16];
    rand::fill(&mut bytes).map_err(|_| OAuthError::Server)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

fn authenticate<'a>(
    clients: &'a [DemoClient],
    headers: &HeaderMap,
    parameters: &Parameters,
) -> Result<&'a DemoClient, OAuthError> {
    let (id, secret) = match (
        credentials(headers, "Basic"),
        parameters.one("client_secret")?,
    ) {
        (Some(_), Some(_)) => return Err(OAuthError::Request("authenticate in one way only")),
        (Some(basic), None) => decode_basic(basic),
        (None, Some(secret)) => parameters
            .one("client_id")?
            .map(|id| (id.to_owned(), secret.to_owned())),
        (None, None) => None,
    }
    .ok_or(OAuthError::Client)?;
    clients
        .iter()
        .find(|client| {
            client.id == id
                && verify_slices_are_equal(client.secret.as_bytes(), secret.as_bytes()).is_ok()
        })
        .ok_or(OAuthError::Client)
}

/// OAuth form-encodes the id and the secret before it joins them.
fn decode_basic(encoded: &str) -> Option<(String, String)> {
    let joined = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = joined.split_once(':')?;
    let decode = |part: &str| {
        Some(
            percent_decode_str(&part.replace('+', " "))
                .decode_utf8()
                .ok()?
                .into_owned(),
        )
    };
    Some((decode(id)?, decode(secret)?))
}

fn granted_scope(client: &DemoClient, requested: Option<&str>) -> Result<String, OAuthError> {
    let Some(requested) = requested else {
        return Ok(client.scopes.join(" "));
    };
    let is_granted = requested
        .split(' ')
        .all(|scope| client.scopes.iter().any(|own| own == scope));
    is_granted
        .then(|| requested.to_owned())
        .ok_or(OAuthError::Scope)
}

fn audience(parameters: &Parameters) -> Result<Value, OAuthError> {
    let resources: Vec<_> = parameters.all("resource").collect();
    if !resources
        .iter()
        .all(|resource| Url::parse(resource).is_ok_and(|url| url.fragment().is_none()))
    {
        return Err(OAuthError::Target);
    }
    match resources.as_slice() {
        [] => Err(OAuthError::Target),
        [resource] => Ok(json!(resource)),
        several => Ok(json!(several)),
    }
}

impl Parameters {
    /// OAuth treats a parameter without a value as absent.
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    pub(super) fn one(&self, name: &'static str) -> Result<Option<&str>, OAuthError> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(OAuthError::Request("only resource may be repeated")),
        }
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        const BAD: StatusCode = StatusCode::BAD_REQUEST;
        let (status, error, description) = match self {
            Self::Request(description) => (BAD, "invalid_request", description),
            Self::Client => (
                StatusCode::UNAUTHORIZED,
                "invalid_client",
                "unknown client or wrong secret",
            ),
            Self::Grant => (
                BAD,
                "invalid_grant",
                "the code is used up, too old, or not for this request",
            ),
            Self::GrantType => (
                BAD,
                "unsupported_grant_type",
                "use client_credentials or authorization_code",
            ),
            Self::Scope => (
                BAD,
                "invalid_scope",
                "the client does not hold every requested scope",
            ),
            Self::Target => (
                BAD,
                "invalid_target",
                "resource must be an absolute URI without a fragment",
            ),
            Self::Server => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "server_error",
                "cannot make a token",
            ),
        };
        let challenge = (status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, r#"Basic realm="demo-issuer""#)]);
        (
            status,
            challenge,
            Json(json!({ "error": error, "error_description": description })),
        )
            .into_response()
    }
}
