//! Tokens from an authorization server: exchange (RFC 8693), on-behalf-of, and client credentials.

use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;
use mcp_pep_auth::oauth::{TokenError, Tokens};

use super::{Credentials, Failure, Principal, renewal_time, secret_header};
use crate::error::BackendError;
use crate::settings::{Grant, OAuthGrant};

const ACCESS_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";
const TOKEN_EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The lifetime of a token that comes with no `expires_in`.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

impl Credentials {
    /// Returns the `Authorization` header, and when to renew it.
    pub(super) async fn request_token(
        &self,
        config: &OAuthGrant,
        principal: Principal<'_>,
        now: Timestamp,
    ) -> Result<(HeaderValue, Timestamp), Failure> {
        let subject = match principal {
            Principal::Caller(caller) => caller.identity.issuers_token(),
            Principal::Gateway(token) => token,
        };
        let subject = subject.and_then(|token| str::from_utf8(token).ok());
        let form = request_form(config, subject)?;
        let tokens = config
            .client
            .request_tokens(&self.client, &config.token_url, form)
            .await
            .map_err(|error| match error {
                TokenError::Unavailable(cause) => (BackendError::CredentialUnavailable, cause),
                error => refused(error.to_string()),
            })?;
        let token = new_bearer_token(&tokens, subject)
            .ok_or_else(|| refused("the token endpoint gave no new bearer access token"))?;
        let header = secret_header(format!("Bearer {token}")).map_err(refused)?;
        let lifetime = tokens.lifetime.unwrap_or(DEFAULT_LIFETIME);
        Ok((header, renewal_time(now, lifetime)))
    }
}

fn request_form<'a>(
    config: &'a OAuthGrant,
    subject: Option<&'a str>,
) -> Result<Vec<(&'static str, &'a str)>, Failure> {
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
                "an exchange needs an access token of the issuer's; for a command, sign in at the issuer as a caller of this server would, and put that token in MCP_PEP_TOKEN",
            ));
        }
    };
    for (name, value) in &config.parameters {
        form.push((*name, value.as_str()));
    }
    Ok(form)
}

/// The caller's own token never goes upstream, even if the token endpoint hands it back.
fn new_bearer_token<'a>(tokens: &'a Tokens, subject: Option<&str>) -> Option<&'a str> {
    let token = tokens.access_token.as_deref()?;
    let is_bearer = tokens.token_type.as_ref()?.eq_ignore_ascii_case("bearer");
    let is_access_token = tokens
        .issued_token_type
        .as_ref()
        .is_none_or(|kind| kind == ACCESS_TOKEN_TYPE || kind.ends_with(":jwt"));
    (is_bearer && is_access_token && Some(token) != subject).then_some(token)
}

fn refused(cause: impl Into<String>) -> Failure {
    (BackendError::CredentialRefused, cause.into())
}
