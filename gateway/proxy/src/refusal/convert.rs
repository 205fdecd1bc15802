//! The one place where the other parts' errors become refusals.

use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_auth::token::{AuthError, IssuerUnavailable, Rejection};
use mcp_pep_policy::Denial;
use mcp_pep_state::error::{LimitError, StoreError};
use mcp_pep_wire::mirror::Mismatch;
use mcp_pep_wire::{Malformed, json};

use super::Refusal;
use crate::deadline::NotSentInTime;
use crate::error::BackendError;

/// Why the gateway itself cannot take a call. Each text completes "The gateway".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Outage {
    #[error(transparent)]
    Issuer(IssuerUnavailable),
    #[error(transparent)]
    Audit(TrailUnavailable),
    #[error(transparent)]
    Store(StoreError),
    #[error("has reached its memory limit for large messages")]
    Memory,
    #[error("cannot get its credential for the server")]
    Credential,
}

macro_rules! refusal_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl From<$source> for Refusal {
            fn from(source: $source) -> Self {
                ($convert)(source)
            }
        }
    )*};
}

refusal_from! {
    json::Error => Self::Json,
    Malformed => Self::Malformed,
    Mismatch => Self::Mismatch,
    Denial => Self::Policy,
    Rejection => |rejection| Self::Unauthenticated(Box::new(rejection)),
    StoreError => |error| Self::GatewayUnavailable(Outage::Store(error)),
    TrailUnavailable => |error| Self::GatewayUnavailable(Outage::Audit(error)),
    NotSentInTime => |_| Self::OUT_OF_TIME,
}

impl From<AuthError> for Refusal {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Rejected(rejection) => Self::Unauthenticated(rejection),
            AuthError::Unavailable(cause) => Self::GatewayUnavailable(Outage::Issuer(cause)),
        }
    }
}

impl From<LimitError> for Refusal {
    fn from(error: LimitError) -> Self {
        match error {
            LimitError::RateLimited { limit, retry_after } => {
                Self::RateLimited { limit, retry_after }
            }
            LimitError::BudgetExhausted {
                budget,
                remaining,
                retry_after,
            } => Self::BudgetExhausted {
                budget,
                remaining,
                retry_after,
            },
            LimitError::Denied(denial) => denial.into(),
            LimitError::Store(error) => error.into(),
        }
    }
}

impl From<BackendError> for Refusal {
    fn from(error: BackendError) -> Self {
        match error {
            BackendError::Unavailable { sent } => Self::UpstreamUnavailable { sent },
            BackendError::Process { sent, fault } => Self::UpstreamFailed {
                sent,
                cause: fault.to_string(),
            },
            BackendError::CredentialRefused | BackendError::NotConnected => {
                Self::UpstreamAuthFailed
            }
            BackendError::NotMcp(answer) => Self::NotMcp(answer),
            BackendError::CredentialUnavailable => Self::GatewayUnavailable(Outage::Credential),
            BackendError::Store(error) => error.into(),
        }
    }
}
