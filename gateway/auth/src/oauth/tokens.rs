//! Asking a token endpoint for tokens (RFC 6749, section 5), whatever the grant.

use std::time::Duration;

use mcp_pep_common::text::truncated;
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::{HttpClient, OAuthClient};

/// A token endpoint's answer. It has no `Debug`, so that it cannot be logged.
#[derive(Default)]
pub struct Tokens {
    pub access_token: Option<String>,
    pub token_type: Option<String>,
    pub issued_token_type: Option<String>,
    pub id_token: Option<String>,
    pub refresh_token: Option<String>,
    pub scope: Option<String>,
    pub lifetime: Option<Duration>,
}

/// Why a token endpoint gave no tokens. Each text is for the log, and holds no token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// The code or the refresh token is of no more use.
    #[error("{0}")]
    GrantRefused(String),
    /// The gateway's own client is unknown there, or may not use the grant.
    #[error("{0}")]
    ClientRefused(String),
    /// Whatever answered refused the request, and is no token endpoint.
    #[error("{0}")]
    NotOAuth(String),
    /// Another try may work.
    #[error("{0}")]
    Unavailable(String),
}

impl Tokens {
    /// How long to use a token that lives this long, so that it is replaced before it expires.
    pub fn renewal_delay(lifetime: Duration) -> Duration {
        lifetime - (lifetime / 5).min(Duration::from_secs(60))
    }
}

impl OAuthClient {
    pub async fn request_tokens(
        &self,
        http: &HttpClient,
        url: &Url,
        form: Vec<(&str, &str)>,
    ) -> Result<Tokens, TokenError> {
        let (status, body) = self
            .post(http, url, form)
            .await
            .map_err(TokenError::Unavailable)?;
        let response: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = |name: &str| {
            let text = response.get(name)?.as_str()?;
            (!text.is_empty()).then(|| text.to_owned())
        };
        // GitHub and Slack send their errors with the status 200.
        let error_code = text("error");
        if !status.is_success() || error_code.is_some() {
            return Err(TokenError::new(status, error_code.as_deref()));
        }
        Ok(Tokens {
            access_token: text("access_token"),
            token_type: text("token_type"),
            issued_token_type: text("issued_token_type"),
            id_token: text("id_token"),
            refresh_token: text("refresh_token"),
            scope: text("scope"),
            lifetime: stated_lifetime(&response),
        })
    }
}

impl TokenError {
    /// `error_description` is left out, since it may quote the token.
    fn new(status: StatusCode, code: Option<&str>) -> Self {
        let shown_code = truncated(code.unwrap_or("no OAuth error"));
        let cause = format!("the token endpoint answered {status}: {shown_code}");
        let is_final = status.is_success()
            || (status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS);
        match code {
            _ if !is_final => Self::Unavailable(cause),
            Some(
                "temporarily_unavailable"
                | "server_error"
                | "slow_down"
                | "ratelimited"
                | "internal_error"
                | "service_unavailable",
            ) => Self::Unavailable(cause),
            None => Self::NotOAuth(cause),
            Some(
                "invalid_client"
                | "unauthorized_client"
                | "unsupported_grant_type"
                | "incorrect_client_credentials"
                | "bad_client_secret",
            ) => Self::ClientRefused(cause),
            Some(_) => Self::GrantRefused(cause),
        }
    }
}

/// `expires_in` may be a number or a string of digits.
fn stated_lifetime(response: &Value) -> Option<Duration> {
    let seconds = match response.get("expires_in")? {
        Value::String(digits) => digits.parse().ok()?,
        number => number.as_u64()?,
    };
    Some(Duration::from_secs(seconds))
}
