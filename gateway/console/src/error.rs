//! The console's error.

use std::fmt::Display;

use http::StatusCode;
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_state::access::AccessError;
use mcp_pep_state::error::StoreError;

/// The reason why the console will not do something.
#[derive(Debug)]
pub(crate) struct ConsoleError {
    pub(crate) status: StatusCode,
    /// Whole sentences, which the person is shown.
    pub(crate) message: String,
}

impl ConsoleError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::unavailable(format_args!("cannot run a thread for this list: {error}"))
    }

    /// `cause` completes a sentence that begins with "The gateway".
    pub(crate) fn unavailable(cause: impl Display) -> Self {
        Self::new(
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

impl From<AccessError> for ConsoleError {
    fn from(error: AccessError) -> Self {
        Self::unavailable(error)
    }
}
