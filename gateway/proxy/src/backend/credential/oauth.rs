//! Tokens from an authorization server: exchange (RFC 8693), on-behalf-of, and client credentials.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use mcp_pep_common::text::truncated;
use serde_json::Value;

use super::{Credentials, Principal, renewal, secret_header};
use crate::error::BackendError;
use crate::settings::{Grant, OAuthGrant};

const ACCESS_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";
const TOKEN_EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The lifetime of a token that comes with no `expires_in`.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

/// The kind of failure, and its cause for the log.
type TokenError = (BackendError, String);

impl Credentials {
    /// Returns the `Authorization` header, and when to renew it.
    pub(super) async fn request_token(
        &self,
        config: &OAuthGrant,
        principal: Principal<'_>,
        now: Timestamp,
    ) -> Result<(HeaderValue, Timestamp), TokenError> {
        let subject = match principal {
            Principal::Caller(caller) => Some(&*caller.identity.token),
            Principal::Gateway(token) => token,
        };
        let subject = subject.and_then(|token| str::from_utf8(token).ok());
        let form = request_form(config, subject)?;
        let (status, body) = config
            .client
            .post(&self.client, &config.token_url, form)
            .await
            .map_err(|cause| (BackendError::CredentialUnavailable, cause))?;
        let response: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status != StatusCode::OK {
            return Err(endpoint_error(status, &response));
        }
        let token = new_bearer_token(&response, subject)
            .ok_or_else(|| refused("the token endpoint gave no new bearer access token"))?;
        let header = secret_header(format!("Bearer {token}")).map_err(refused)?;
        let lifetime = stated_lifetime(&response).unwrap_or(DEFAULT_LIFETIME);
        Ok((header, renewal(now, lifetime)))
    }
}

fn request_form<'a>(
    config: &'a OAuthGrant,
    subject: Option<&'a str>,
) -> Result<Vec<(&'static str, &'a str)>, TokenError> {
    let mut form = match (config.grant, subject) {
        (Grant::ClientCredentials, _) => vec![("grant_type", "client_credentials")],
        (Grant::Exchange, Some(token)) => vec![
            ("grant_type", TOKEN_EXCHANGE_GRANT),
            ("subject_token", token),
            ("subject_token_type", ACCESS_TOKEN_TYPE),
            ("requested_token_type", ACCESS_TOKEN_TYPE),
        ],
        (Grant::OnBehalfOf, Some(token)) => vec![
            ("grant_type", JWT_BEARER_GRANT),
            ("assertion", token),
            ("requested_token_use", "on_behalf_of"),
        ],
        (_, None) => {
            return Err(refused(
                "an exchange needs a caller's token; set MCP_PEP_TOKEN",
            ));
        }
    };
    for (name, value) in &config.parameters {
        form.push((*name, value.as_str()));
    }
    Ok(form)
}

fn endpoint_error(status: StatusCode, response: &Value) -> TokenError {
    // `error_description` is left out, since it may quote the token.
    let code = truncated(text(response, "error").unwrap_or("no OAuth error"));
    let cause = format!("the token endpoint answered {status}: {code}");
    let is_permanent = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
    if is_permanent {
        refused(cause)
    } else {
        (BackendError::CredentialUnavailable, cause)
    }
}

/// The caller's own token never goes upstream, even if the token endpoint hands it back.
fn new_bearer_token<'a>(response: &'a Value, subject: Option<&str>) -> Option<&'a str> {
    let token = text(response, "access_token")?;
    let is_bearer = text(response, "token_type")?.eq_ignore_ascii_case("bearer");
    let is_access_token = text(response, "issued_token_type")
        .is_none_or(|kind| kind == ACCESS_TOKEN_TYPE || kind.ends_with(":jwt"));
    let is_new = !token.is_empty() && Some(token) != subject;
    (is_bearer && is_access_token && is_new).then_some(token)
}

/// `expires_in` may be a number or a string of digits.
fn stated_lifetime(response: &Value) -> Option<Duration> {
    let seconds = match response.get("expires_in")? {
        Value::String(digits) => digits.parse().ok()?,
        number => number.as_u64()?,
    };
    Some(Duration::from_secs(seconds))
}

fn text<'a>(response: &'a Value, name: &str) -> Option<&'a str> {
    response.get(name)?.as_str()
}

fn refused(cause: impl Into<String>) -> TokenError {
    (BackendError::CredentialRefused, cause.into())
}
