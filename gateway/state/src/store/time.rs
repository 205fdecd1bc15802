//! Expiry times, in milliseconds since the epoch, and the timeout of the store's operations.

use std::time::Duration;

use jiff::Timestamp;

use crate::error::StoreError;

/// How long any one operation may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);
/// An expiry that never comes. It is exact as a double, which is Redis's only kind of score.
pub const NEVER: i64 = 1 << 47;

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// The expiry that is `duration` from now, and at most [`NEVER`].
pub fn after(duration: Duration) -> i64 {
    let milliseconds = i64::try_from(duration.as_millis()).unwrap_or(NEVER);
    now().saturating_add(milliseconds).min(NEVER)
}

/// Writes a time in the form of RFC 3339, to the second.
pub fn as_rfc3339(milliseconds: i64) -> String {
    let time = Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX);
    format!("{time:.0}")
}

pub(super) async fn with_timeout<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(TIMEOUT, operation)
        .await
        .unwrap_or(Err(StoreError::Timeout))
}
