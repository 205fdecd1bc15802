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
/// For an answer that does not say.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

impl Credentials {
    pub(super) async fn request_token(
        &self,
        config: &OAuthGrant,
        principal: Principal<'_>,
        now: Timestamp,
    ) -> Result<(HeaderValue, Timestamp), (BackendError, String)> {
        let subject = match principal {
            Principal::Caller(caller) => Some(&*caller.identity.token),
            Principal::Gateway(token) => token,
        };
        let subject = subject.and_then(|token| str::from_utf8(token).ok());
        let mut form = match (config.grant, subject) {
            (Grant::ClientCredentials, _) => vec![("grant_type", "client_credentials")],
            (Grant::Exchange, Some(token)) => vec![
                (
                    "grant_type",
                    "urn:ietf:params:oauth:grant-type:token-exchange",
                ),
                ("subject_token", token),
                ("subject_token_type", ACCESS_TOKEN_TYPE),
                ("requested_token_type", ACCESS_TOKEN_TYPE),
            ],
            (Grant::OnBehalfOf, Some(token)) => {
                vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", token),
                    ("requested_token_use", "on_behalf_of"),
                ]
            }
            (_, None) => {
                return Err((
                    BackendError::CredentialRefused,
                    "an exchange needs a caller's token; set MCP_PEP_TOKEN".into(),
                ));
            }
        };
        form.extend(
            config
                .parameters
                .iter()
                .map(|(name, value)| (*name, value.as_str())),
        );
        let (status, body) = config
            .client
            .post(&self.client, &config.token_url, form)
            .await
            .map_err(|cause| (BackendError::CredentialUnavailable, cause))?;
        let response: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = |name| response.get(name).and_then(Value::as_str);
        if status != StatusCode::OK {
            let is_permanent = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
            // Its description may quote the token.
            let cause = format!(
                "the token endpoint answered {status}: {}",
                truncated(text("error").unwrap_or("no OAuth error"))
            );
            return Err((
                if is_permanent {
                    BackendError::CredentialRefused
                } else {
                    BackendError::CredentialUnavailable
                },
                cause,
            ));
        }
        let is_bearer = text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("bearer"))
            && text("issued_token_type")
                .is_none_or(|kind| kind == ACCESS_TOKEN_TYPE || kind.ends_with(":jwt"));
        let token = text("access_token")
            .filter(|token| is_bearer && !token.is_empty() && Some(*token) != subject);
        let token = token.ok_or((
            BackendError::CredentialRefused,
            "the token endpoint gave no new bearer access token".to_owned(),
        ))?;
        let seconds = response
            .get("expires_in")
            .and_then(|value| value.as_u64().or_else(|| value.as_str()?.parse().ok()));
        let header = secret_header(format!("Bearer {token}"))
            .map_err(|cause| (BackendError::CredentialRefused, cause))?;
        Ok((
            header,
            renewal(now, seconds.map_or(DEFAULT_LIFETIME, Duration::from_secs)),
        ))
    }
}
