//! The time by which a call must be over.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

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

    /// Runs work that few calls need. It is boxed, so that it adds nothing to the size of every
    /// call's future.
    pub(crate) fn run_boxed<F: Future>(self, work: F) -> Pin<Box<tokio::time::Timeout<F>>> {
        Box::pin(timeout_at(self.at, work))
    }
}

/// `timeout_at` for work that is mostly done at once, and then needs no timer.
pub(crate) async fn finish_by<T>(
    deadline: Instant,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, Elapsed> {
    if let Poll::Ready(done) = poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await {
        return Ok(done);
    }
    Box::pin(timeout_at(deadline, work)).await
}
