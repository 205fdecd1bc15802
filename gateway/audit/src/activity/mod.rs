//! Calls, refusals and latency over time, counted from the trail.
//!
//! Nothing is counted while calls are served. A reader asks for the figures, and only the records
//! that have come since it last asked are read.

mod histogram;
mod ranking;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use mcp_pep_policy::RefusalReason;

use crate::reader::{Follower, StoredRecord, TrailError, TrailReader};
use crate::record::{
    CallerFields, Decision, Members, Outcome, OutcomeKind, RecordType, ServerFields, Summary, Text,
    key_of,
};
pub use histogram::Histogram;
pub use ranking::Busiest;
use ranking::Ranking;

/// The figures of the last few intervals of one length, the present one included.
pub struct Activity {
    interval_seconds: i64,
    interval_count: i64,
    /// The intervals that are shown, by their number since the epoch.
    window: Range<i64>,
    intervals: BTreeMap<i64, Interval>,
    follower: Follower,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Every decision, and every refusal that was only counted.
    pub calls: u64,
    /// The refused calls, without those that wait for an approval.
    pub refused: u64,
}

/// What happened in one span of time.
#[derive(Clone, Default)]
pub struct Figures {
    pub counts: Counts,
    /// The allowed calls that ended in a failure.
    pub failed: u64,
    /// The durations of the calls that were answered or timed out. Streams are left out.
    pub latency: Histogram,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ToolName {
    pub server: Text,
    pub tool: Text,
}

#[derive(Default)]
struct Interval {
    figures: Figures,
    agents: Ranking<Text>,
    tools: Ranking<ToolName>,
}

pub struct ActivityReport {
    /// Each interval with its figures, oldest first.
    pub intervals: Vec<(Range<Timestamp>, Figures)>,
    pub total: Figures,
    pub agents: Busiest<Text>,
    pub tools: Busiest<ToolName>,
    /// How much of the intervals' records has been counted.
    pub percent_read: u64,
}

impl Activity {
    pub fn new(interval: SignedDuration, interval_count: u16) -> Self {
        Self {
            interval_seconds: interval.as_secs().max(1),
            interval_count: interval_count.into(),
            window: 0..0,
            intervals: BTreeMap::new(),
            follower: Follower::default(),
        }
    }

    /// Moves the intervals up to `now`, and finds out what there is to read.
    pub fn refresh(&mut self, reader: &TrailReader, now: Timestamp) -> Result<(), TrailError> {
        let end = now.as_second() / self.interval_seconds + 1;
        self.window = end - self.interval_count..end;
        self.intervals = self.intervals.split_off(&self.window.start);
        let since = self.start_of(self.window.start);
        self.follower.refresh(reader, since)
    }

    /// Counts about `max_bytes` more. Returns whether all that the last refresh found is counted.
    pub fn read(&mut self, max_bytes: u64) -> Result<bool, TrailError> {
        self.follower.read(max_bytes, |record| {
            if let Some(time) = record.time()
                && let Ok(time) = time.parse::<Timestamp>()
            {
                // A record after the window is kept, since the next refresh may bring it in.
                let number = time.as_second() / self.interval_seconds;
                if number >= self.window.start {
                    self.intervals.entry(number).or_default().add(record);
                }
            }
        })
    }

    /// `busiest` is the number of agents, and of tools, to name.
    pub fn report(&self, busiest: usize) -> ActivityReport {
        let mut intervals = Vec::new();
        let mut total = Figures::default();
        for number in self.window.clone() {
            let interval = self.intervals.get(&number);
            let figures = interval.map(|interval| interval.figures.clone());
            let figures = figures.unwrap_or_default();
            total.counts.add(figures.counts);
            total.failed += figures.failed;
            total.latency.merge(&figures.latency);
            intervals.push((self.start_of(number)..self.start_of(number + 1), figures));
        }
        let shown = self.intervals.range(self.window.clone());
        let agents = shown.clone().map(|(_, interval)| &interval.agents);
        let tools = shown.map(|(_, interval)| &interval.tools);
        ActivityReport {
            intervals,
            total,
            agents: Ranking::busiest(agents, busiest),
            tools: Ranking::busiest(tools, busiest),
            percent_read: self.follower.percent_read(),
        }
    }

    fn start_of(&self, number: i64) -> Timestamp {
        Timestamp::from_second(number * self.interval_seconds).unwrap_or_default()
    }
}

impl Counts {
    /// `reason` is that of a refusal, or `None` for allowed calls.
    fn of(calls: u64, reason: Option<&str>) -> Self {
        let is_refused =
            reason.is_some_and(|reason| reason != RefusalReason::ApprovalPending.name());
        Self {
            calls,
            refused: if is_refused { calls } else { 0 },
        }
    }

    fn add(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.refused = self.refused.saturating_add(more.refused);
    }
}

impl Interval {
    fn add(&mut self, record: &StoredRecord<'_>) {
        match record.record_type() {
            Some(RecordType::Decision) => {
                let reason = record.text(key_of!(Decision, reason));
                self.add_calls(record, Counts::of(1, reason.as_deref()));
            }
            Some(RecordType::Summary) => {
                for (cause, count) in Summary::from_object(record.root()).refusals() {
                    self.add_calls(record, Counts::of(*count, Some(cause)));
                }
            }
            Some(RecordType::Outcome) => self.add_outcome(&Outcome::from_object(record.root())),
            _ => {}
        }
    }

    /// Counts the calls of a decision or a summary. Both have their caller, server and tool under
    /// the same keys.
    fn add_calls(&mut self, record: &StoredRecord<'_>, counts: Counts) {
        self.figures.counts.add(counts);
        let agent = record
            .text(key_of!(CallerFields, agent))
            .or_else(|| record.text(key_of!(CallerFields, client)))
            .or_else(|| record.text(key_of!(CallerFields, user)));
        if let Some(agent) = agent {
            self.agents.add(agent.into(), counts);
        }
        if let Some(tool) = record.text(key_of!(Decision, tool))
            && let Some(server) = record.text(key_of!(ServerFields, server))
        {
            let name = ToolName {
                server: server.into(),
                tool: tool.into(),
            };
            self.tools.add(name, counts);
        }
    }

    fn add_outcome(&mut self, outcome: &Outcome) {
        use OutcomeKind::{Error, Result, Timeout, ToolError};
        if outcome.outcome.is_some_and(OutcomeKind::is_failure) {
            self.figures.failed += 1;
        }
        if let Some(Result | ToolError | Error | Timeout) = outcome.outcome {
            self.figures.latency.add(outcome.duration_us);
        }
    }
}
