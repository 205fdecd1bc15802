//! The cache of one credential.

use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::error::BackendError;

/// The last credential that was obtained for one caller's token, or for a whole server.
#[derive(Default)]
pub(super) struct CredentialSlot {
    current: Mutex<Option<Cached>>,
    /// Calls that find the slot stale take turns, so that only the first one fetches.
    pub(super) renewing: tokio::sync::Mutex<()>,
}

struct Cached {
    /// A failure is cached too, so that it is not tried again at once.
    credential: Result<HeaderValue, BackendError>,
    stale_at: Timestamp,
}

impl CredentialSlot {
    pub(super) fn fresh(&self, now: Timestamp) -> Option<Result<HeaderValue, BackendError>> {
        let current = self.current.lock();
        let cached = current.as_ref()?;
        (now < cached.stale_at).then(|| cached.credential.clone())
    }

    pub(super) fn set(&self, credential: Result<HeaderValue, BackendError>, stale_at: Timestamp) {
        *self.current.lock() = Some(Cached {
            credential,
            stale_at,
        });
    }

    /// Makes the credential stale at `time`, unless it is so sooner.
    pub(super) fn expire_by(&self, time: Timestamp) {
        if let Some(cached) = &mut *self.current.lock() {
            cached.stale_at = cached.stale_at.min(time);
        }
    }

    pub(super) fn clear(&self) {
        *self.current.lock() = None;
    }
}
