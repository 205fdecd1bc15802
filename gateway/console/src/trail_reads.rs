//! Reading the audit trail without slowing calls, or each other.
//!
//! Each reading is cut into short steps. One step runs at a time, on a thread of low priority, and
//! the readings take turns. A reading ends with its step if its client hangs up.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::SignedDuration;
use mcp_pep_audit::activity::Activity;
use mcp_pep_audit::reader::TrailError;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use crate::error::ConsoleError;
use crate::low_priority;

/// How much of the trail one step reads.
pub(crate) const STEP_BYTES: u64 = 8 << 20;
/// How long a page's first view may read, so that it comes within a second.
pub(crate) const FIRST_VIEW_TIME: Duration = Duration::from_millis(450);

/// What all readings share. It outlives a reload.
#[derive(Default)]
pub struct TrailReads {
    pub(crate) steps: StepQueue,
    activity: [Arc<CountedActivity>; 3],
}

/// The figures of one [`TimeRange`], kept from view to view.
#[derive(Default)]
pub(crate) struct CountedActivity {
    /// The figures, or `None` until someone asks for the range.
    pub(crate) activity: Arc<Mutex<Option<Activity>>>,
    /// The lock of the one task that goes on counting after a page has been served.
    pub(crate) counting: Arc<Mutex<()>>,
}

/// How far back the overview looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeRange {
    Hour,
    Day,
    Week,
}

/// The queue in which all readings take turns.
#[derive(Clone)]
pub(crate) struct StepQueue {
    /// The permit of the one step that runs.
    running: Arc<Semaphore>,
    /// Anyone who signs in may read their own calls. Only one of their steps waits for `running`,
    /// so that all of them together cannot hold up an auditor.
    public: Arc<Semaphore>,
}

/// Whose reading a step belongs to. An auditor's steps never wait behind more than one other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadPriority {
    Auditor,
    Anyone,
}

impl TrailReads {
    pub(crate) fn activity(&self, range: TimeRange) -> &Arc<CountedActivity> {
        let [hour, day, week] = &self.activity;
        match range {
            TimeRange::Hour => hour,
            TimeRange::Day => day,
            TimeRange::Week => week,
        }
    }
}

impl TimeRange {
    pub(crate) fn new_activity(self) -> Activity {
        match self {
            Self::Hour => Activity::new(SignedDuration::from_mins(1), 60),
            Self::Day => Activity::new(SignedDuration::from_mins(30), 48),
            Self::Week => Activity::new(SignedDuration::from_hours(3), 56),
        }
    }
}

impl Default for StepQueue {
    fn default() -> Self {
        Self {
            running: Arc::new(Semaphore::new(1)),
            public: Arc::new(Semaphore::new(1)),
        }
    }
}

impl StepQueue {
    /// Runs one step when its turn has come.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        priority: ReadPriority,
        step: impl FnOnce() -> Result<T, TrailError> + Send + 'static,
    ) -> Result<T, ConsoleError> {
        let _public_permit = match priority {
            ReadPriority::Auditor => None,
            ReadPriority::Anyone => Some(self.public.acquire().await),
        };
        let permit = self.running.clone().acquire_owned().await;
        let reading = low_priority::run(move || {
            let _permit = permit;
            step()
        });
        reading.await.map_err(unreadable)?.map_err(unreadable)
    }

    /// Repeats `step` until it returns true or `deadline` passes, and at least once. Returns the
    /// state, and the last step's result.
    pub(crate) async fn repeat<State: Send + 'static>(
        &self,
        priority: ReadPriority,
        deadline: Instant,
        mut state: State,
        step: fn(&mut State) -> Result<bool, TrailError>,
    ) -> Result<(State, bool), ConsoleError> {
        loop {
            let is_done;
            (is_done, state) = self
                .run(priority, move || Ok((step(&mut state)?, state)))
                .await?;
            if is_done || Instant::now() >= deadline {
                return Ok((state, is_done));
            }
        }
    }
}

fn unreadable(error: impl std::error::Error) -> ConsoleError {
    tracing::warn!(%error, "the console cannot read the audit trail");
    ConsoleError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "The audit trail cannot be read. The gateway's log says why.",
    )
}
