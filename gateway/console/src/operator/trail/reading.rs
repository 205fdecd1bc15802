//! Reading one page's worth of the trail, from the newest record back, in a bounded time.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcp_pep_audit::reader::{
    CallEnd, NewestFirst, Position, Prefilter, Stop, StoredRecord, TrailError, TrailReader,
};
use mcp_pep_audit::record::Text;
use serde::Serialize;
use tokio::time::Instant;

use super::Search;
use crate::error::ConsoleError;
use crate::operator::Operator;
use crate::trail_reads::{FIRST_VIEW_TIME, ReadPriority, STEP_BYTES};

/// How long a page may read once its visitor has asked for older entries.
const LATER_VIEW_TIME: Duration = Duration::from_secs(5);

/// The name of this machine or pod.
static HOST: LazyLock<Option<String>> = LazyLock::new(|| {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let name = name.or_else(|| std::env::var("HOSTNAME").ok())?;
    Some(name.trim().to_owned())
});

/// Makes a page of the records that it is offered.
pub(super) trait Collector: Send + 'static {
    /// Breaks if the page has no room for the record, which then starts the next page.
    fn offer(&mut self, record: StoredRecord<'_>, position: Position) -> ControlFlow<()>;
}

/// Whose trail is read.
#[derive(Serialize)]
pub(crate) struct TrailSource {
    pub(crate) host: Option<String>,
    /// The chains in its folder. Replicas that share the folder have one each.
    pub(crate) chains: Vec<String>,
}

/// How much of the trail a page covers.
pub(crate) struct Coverage {
    /// Where the next page starts, if the period has older records.
    pub(crate) next: Option<String>,
    /// The time that the page goes back to, if the period has older records.
    pub(crate) reached: Option<String>,
    /// This is true if the page ended because its time was up, and not because it was full.
    pub(crate) is_out_of_time: bool,
    pub(crate) source: TrailSource,
}

/// One request's use of the trail.
pub(super) struct Reading<'a> {
    operator: &'a Operator,
    priority: ReadPriority,
    pub(super) trail: Arc<TrailReader>,
    started: Instant,
}

impl Operator {
    pub(super) async fn open_trail(&self) -> Result<Reading<'_>, ConsoleError> {
        let started = Instant::now();
        let priority = if self.is_auditor() {
            ReadPriority::Auditor
        } else {
            ReadPriority::Anyone
        };
        let folder = self.services.trail.folder().to_owned();
        let steps = &self.services.trail_reads.steps;
        let trail = steps.run(priority, move || TrailReader::open(&folder));
        Ok(Reading {
            operator: self,
            priority,
            trail: Arc::new(trail.await?),
            started,
        })
    }
}

impl Reading<'_> {
    pub(super) fn source(&self) -> TrailSource {
        TrailSource {
            host: HOST.clone(),
            chains: self.trail.chain_names(),
        }
    }

    /// Offers `collector` the records of the search's period that pass `prefilter`.
    pub(super) async fn collect<C: Collector>(
        &self,
        search: &Search,
        prefilter: Prefilter,
        collector: C,
    ) -> Result<(C, Coverage), ConsoleError> {
        let cursor = search.cursor()?;
        let records = self
            .trail
            .newest_first(search.period()?, prefilter, cursor.as_ref());
        let deadline = self.started + time_for(search);
        let steps = &self.operator.services.trail_reads.steps;
        let ((records, collector), is_done) = steps
            .repeat(self.priority, deadline, (records, collector), collect_more)
            .await?;
        let coverage = Coverage {
            next: records.cursor().map(|cursor| cursor.to_string()),
            reached: records.time_reached().map(str::to_owned),
            is_out_of_time: !is_done,
            source: self.source(),
        };
        Ok((collector, coverage))
    }

    /// Returns how each call ended. It is given by its id and the position after its decision.
    pub(super) async fn ends_of(
        &self,
        search: &Search,
        calls: &[(Text, Position)],
    ) -> Result<Vec<CallEnd>, ConsoleError> {
        let calls = calls.iter().map(|(id, position)| (id.as_str(), position));
        let outcomes = self.trail.find_outcomes(calls);
        let deadline = Instant::now() + time_for(search) / 3;
        let steps = &self.operator.services.trail_reads.steps;
        let (outcomes, _) = steps
            .repeat(self.priority, deadline, outcomes, |outcomes| {
                outcomes.read(STEP_BYTES)
            })
            .await?;
        Ok(outcomes.into_ends())
    }
}

fn time_for(search: &Search) -> Duration {
    if search.start.is_empty() {
        FIRST_VIEW_TIME
    } else {
        LATER_VIEW_TIME
    }
}

fn collect_more(state: &mut (NewestFirst, impl Collector)) -> Result<bool, TrailError> {
    let (records, collector) = state;
    let stop = records.read(STEP_BYTES, |record, position| {
        collector.offer(record, position)
    })?;
    Ok(stop != Stop::Paused)
}
