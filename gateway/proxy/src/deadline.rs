//! The time by which a call must be over.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

/// The deadline passed before the call was sent, so it is safe to repeat.
pub(crate) struct NotSentInTime;

/// A deadline only ever moves closer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    started: Instant,
    at: Instant,
}

impl Deadline {
    pub(crate) fn new(started: Instant, timeout: Duration) -> Self {
        Self {
            started,
            at: started + timeout,
        }
    }

    pub(crate) fn at(self) -> Instant {
        self.at
    }

    /// The time from the request's arrival to the deadline.
    pub(crate) fn timeout(self) -> Duration {
        self.at - self.started
    }

    /// `timeout` counts from the request's arrival.
    pub(crate) fn shorten(&mut self, timeout: Option<Duration>) {
        if let Some(end) = timeout.and_then(|timeout| self.started.checked_add(timeout)) {
            self.at = self.at.min(end);
        }
    }

    /// Runs a step that comes before the call is sent.
    pub(crate) async fn before_send<T>(
        self,
        work: impl Future<Output = T>,
    ) -> Result<T, NotSentInTime> {
        timeout_at(self.at, work).await.map_err(|_| NotSentInTime)
    }

    /// The same for a step that few calls need. It is boxed, so that it adds nothing to the size of
    /// every call's future.
    pub(crate) fn before_send_boxed<F: Future>(
        self,
        work: F,
    ) -> impl Future<Output = Result<F::Output, NotSentInTime>> {
        Box::pin(self.before_send(work))
    }
}
