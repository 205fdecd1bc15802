//! The console's error.

use std::fmt::Display;

use http::StatusCode;
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_state::error::StoreError;

/// Why the console will not do something: a status, and words for the person.
#[derive(Debug)]
pub(crate) struct ConsoleError(pub(crate) StatusCode, pub(crate) String);

impl ConsoleError {
    pub(crate) fn forbidden(why: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, why.into())
    }

    pub(crate) fn unavailable(cause: impl Display) -> Self {
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("The gateway {cause}."),
        )
    }
}

impl From<StoreError> for ConsoleError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

impl From<TrailUnavailable> for ConsoleError {
    fn from(error: TrailUnavailable) -> Self {
        Self::unavailable(error)
    }
}
