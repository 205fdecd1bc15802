//! The token endpoint: client credentials (RFC 6749) for a named resource (RFC 8707), or a
//! sign-in's code.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header},
    response::IntoResponse,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::{
    DemoClient, Issuer,
    oauth::{OAuthError, Parameters, random_text},
    sign_in,
};
use crate::guard::credentials;

const LIFETIME_SECONDS: u64 = 8 * 60 * 60;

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
    Ok(json!({
        "access_token": token,
        "token_type": "Bearer",
        "expires_in": LIFETIME_SECONDS,
        "scope": scope,
    }))
}

fn authenticate<'a>(
    clients: &'a [DemoClient],
    headers: &HeaderMap,
    parameters: &Parameters,
) -> Result<&'a DemoClient, OAuthError> {
    let basic = credentials(headers, "Basic");
    let presented = match (basic, parameters.one("client_secret")?) {
        (Some(_), Some(_)) => return Err(OAuthError::Request("authenticate in one way only")),
        (Some(basic), None) => decode_basic(basic),
        (None, Some(secret)) => parameters
            .one("client_id")?
            .map(|id| (id.to_owned(), secret.to_owned())),
        (None, None) => None,
    };
    let (id, secret) = presented.ok_or(OAuthError::Client)?;
    clients
        .iter()
        .find(|client| {
            client.id == id
                && verify_slices_are_equal(client.secret.as_bytes(), secret.as_bytes()).is_ok()
        })
        .ok_or(OAuthError::Client)
}

/// The id and secret in Basic credentials. OAuth form-encodes both before it joins them.
fn decode_basic(encoded: &str) -> Option<(String, String)> {
    let joined = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = joined.split_once(':')?;
    let decode = |part: &str| {
        let part = part.replace('+', " ");
        percent_decode_str(&part)
            .decode_utf8()
            .ok()
            .map(String::from)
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
