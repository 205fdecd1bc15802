//! An error as OAuth states it to a client (RFC 6749, sections 4.1.2.1 and 5.2).

use http::StatusCode;
use mcp_pep_state::access::AccessError;
use mcp_pep_state::error::StoreError;

use crate::clients::ClientError;
use crate::error::ConsoleError;

const TEMPORARILY_UNAVAILABLE: &str = "temporarily_unavailable";

pub(crate) struct OAuthError {
    pub(super) status: StatusCode,
    pub(super) code: &'static str,
    pub(super) description: String,
}

impl OAuthError {
    /// Characters that OAuth does not allow in a description are left out.
    pub(super) fn new(code: &'static str, description: impl Into<String>) -> Self {
        let mut description = description.into();
        description.retain(|letter| matches!(letter, ' '..='~') && !matches!(letter, '"' | '\\'));
        Self {
            status: StatusCode::BAD_REQUEST,
            code,
            description,
        }
    }

    pub(super) fn invalid_request(description: impl Into<String>) -> Self {
        Self::new("invalid_request", description)
    }

    pub(super) fn invalid_client(description: impl Into<String>) -> Self {
        Self {
            status: StatusCode::UNAUTHORIZED,
            ..Self::new("invalid_client", description)
        }
    }

    /// On this error a client drops its tokens and signs in again, so it is only for what is final.
    pub(super) fn invalid_grant(description: impl Into<String>) -> Self {
        Self::new("invalid_grant", description)
    }

    pub(super) fn invalid_target(description: impl Into<String>) -> Self {
        Self::new("invalid_target", description)
    }

    pub(crate) fn access_denied(description: impl Into<String>) -> Self {
        Self::new("access_denied", description)
    }

    /// Whether the same request may work later.
    pub(super) fn is_temporary(&self) -> bool {
        self.code == TEMPORARILY_UNAVAILABLE
    }

    pub(super) fn grant_has_ended() -> Self {
        Self::invalid_grant("This grant has expired or was revoked. Sign in again.")
    }
}

impl From<ConsoleError> for OAuthError {
    fn from(error: ConsoleError) -> Self {
        let is_temporary =
            error.status.is_server_error() || error.status == StatusCode::TOO_MANY_REQUESTS;
        let code = if is_temporary {
            TEMPORARILY_UNAVAILABLE
        } else {
            "invalid_request"
        };
        Self {
            status: error.status,
            ..Self::new(code, error.message)
        }
    }
}

impl From<StoreError> for OAuthError {
    fn from(error: StoreError) -> Self {
        ConsoleError::from(error).into()
    }
}

impl From<AccessError> for OAuthError {
    fn from(error: AccessError) -> Self {
        ConsoleError::from(error).into()
    }
}

impl From<ClientError> for OAuthError {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Unknown(description) => Self::invalid_client(description),
            ClientError::Unavailable(error) => error.into(),
        }
    }
}
