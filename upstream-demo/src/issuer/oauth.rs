//! What the issuer's endpoints share: OAuth's errors, its parameters, and random identifiers.

use aws_lc_rs::rand;
use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

pub(super) enum OAuthError {
    Request(&'static str),
    Client,
    Grant,
    GrantType,
    Scope,
    Target,
    Server,
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        const BAD_REQUEST: StatusCode = StatusCode::BAD_REQUEST;
        let (status, error, description) = match self {
            Self::Request(description) => (BAD_REQUEST, "invalid_request", description),
            Self::Client => (
                StatusCode::UNAUTHORIZED,
                "invalid_client",
                "unknown client or wrong secret",
            ),
            Self::Grant => (
                BAD_REQUEST,
                "invalid_grant",
                "the code is used up, too old, or not for this request",
            ),
            Self::GrantType => (
                BAD_REQUEST,
                "unsupported_grant_type",
                "use client_credentials or authorization_code",
            ),
            Self::Scope => (
                BAD_REQUEST,
                "invalid_scope",
                "the client does not hold every requested scope",
            ),
            Self::Target => (
                BAD_REQUEST,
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

pub(super) struct Parameters(pub(super) Vec<(String, String)>);

impl Parameters {
    /// Every value of a parameter. OAuth treats an empty one as absent.
    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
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

pub(super) fn random_text() -> Result<String, OAuthError> {
    let mut bytes = [0; 16];
    rand::fill(&mut bytes).map_err(|_| OAuthError::Server)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
