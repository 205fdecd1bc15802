//! The overview: recent activity, each server's health, and what waits.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_audit::activity::{Activity, ActivityReport};
use mcp_pep_audit::reader::{TrailError, TrailReader};
use mcp_pep_common::health::ServerHealth;
use tokio::time::Instant;

use super::TrailSource;
use crate::error::ConsoleError;
use crate::operator::Operator;
use crate::trail_reads::{
    CountedActivity, FIRST_VIEW_TIME, ReadPriority, STEP_BYTES, StepQueue, TimeRange,
};

const BUSIEST_SHOWN: usize = 6;
/// Counting parses every line, so its steps read less than those of a search.
const COUNTING_STEP_BYTES: u64 = STEP_BYTES / 8;

pub(crate) struct Overview {
    pub(crate) activity: ActivityReport,
    pub(crate) source: TrailSource,
    /// The servers that are down come first.
    pub(crate) servers: Vec<ServerRow>,
    /// The number of calls that wait for an approval, or why it is not known.
    pub(crate) waiting: Result<usize, ConsoleError>,
}

pub(crate) struct ServerRow {
    pub(crate) name: String,
    pub(crate) health: ServerHealth,
    pub(crate) is_observing: bool,
}

/// The counting of one time range. Views that come at once take turns at it.
#[derive(Clone)]
struct Counter {
    steps: StepQueue,
    counted: Arc<CountedActivity>,
    range: TimeRange,
}

impl Operator {
    pub(crate) async fn overview(&self, range: TimeRange) -> Result<Overview, ConsoleError> {
        self.require_auditor()?;
        let deadline = Instant::now() + FIRST_VIEW_TIME;
        let reading = self.open_trail().await?;
        let reads = &self.services.trail_reads;
        let counter = Counter {
            steps: reads.steps.clone(),
            counted: reads.activity(range).clone(),
            range,
        };
        let counting = counter.report(reading.trail.clone(), deadline);
        let (activity, waiting) = tokio::join!(counting, self.waiting_count());
        Ok(Overview {
            activity: activity?,
            source: reading.source(),
            servers: self.server_rows(),
            waiting,
        })
    }

    fn server_rows(&self) -> Vec<ServerRow> {
        let mut rows = Vec::new();
        for server in self.services.servers.load().iter() {
            rows.push(ServerRow {
                name: server.name.clone(),
                health: (server.health)(),
                is_observing: server.is_observing,
            });
        }
        rows.sort_by_cached_key(|row| (!row.health.reachability.is_down(), row.name.clone()));
        rows
    }
}

impl Counter {
    /// Counts until `deadline`. If that is not enough, a task goes on for the next view.
    async fn report(
        &self,
        trail: Arc<TrailReader>,
        deadline: Instant,
    ) -> Result<ActivityReport, ConsoleError> {
        self.step(move |activity| activity.refresh(&trail, Timestamp::now()))
            .await?;
        while !self.count_more().await? {
            if Instant::now() >= deadline {
                self.finish_in_background();
                break;
            }
        }
        self.step(|activity| Ok(activity.report(BUSIEST_SHOWN)))
            .await
    }

    fn finish_in_background(&self) {
        let Ok(only_task) = self.counted.counting.clone().try_lock_owned() else {
            return;
        };
        let counter = self.clone();
        tokio::spawn(async move {
            while let Ok(false) = counter.count_more().await {}
            drop(only_task);
        });
    }

    async fn count_more(&self) -> Result<bool, ConsoleError> {
        self.step(|activity| activity.read(COUNTING_STEP_BYTES))
            .await
    }

    async fn step<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Activity) -> Result<T, TrailError> + Send + 'static,
    ) -> Result<T, ConsoleError> {
        let mut activity = self.counted.activity.clone().lock_owned().await;
        let range = self.range;
        let step = move || work(activity.get_or_insert_with(|| range.new_activity()));
        self.steps.run(ReadPriority::Auditor, step).await
    }
}
