//! Decisions as the rows of a page. Like refusals share a row, with those that were only counted.

use std::sync::Arc;

use mcp_pep_audit::reader::{CallEnd, Note};
use mcp_pep_audit::record::{
    CallerFields, Decision, Flattened, Members, Outcome, ServerFields, Summary, Text,
};

pub(crate) struct DecisionRow {
    /// The newest decision of the row. Of refusals that were only counted, it has what their summary
    /// says, and no `call_id`.
    pub(crate) decision: Box<Decision>,
    /// The times of that decision and of the row's oldest record, in the form of RFC 3339.
    pub(crate) time: String,
    pub(crate) first_time: String,
    /// What the call's two records say of its result and of its caller's history.
    pub(crate) notes: Vec<Note>,
    pub(crate) ending: RowEnding,
    /// How many of the row's calls have a record of their own.
    pub(crate) recorded: u64,
    /// How many were only counted in a summary.
    pub(crate) counted: u64,
}

/// How a row's call ended.
pub(crate) enum RowEnding {
    Refused,
    Outcome(Box<Outcome>),
    /// The call is still running, or its gateway was killed.
    NotRecorded,
    /// The page's time was up before the outcome was found.
    Unknown,
}

impl DecisionRow {
    pub(super) fn recorded(decision: Box<Decision>, time: &str, notes: Vec<Note>) -> Self {
        let ending = match decision.reason {
            Some(_) => RowEnding::Refused,
            None => RowEnding::Unknown,
        };
        Self {
            decision,
            time: time.to_owned(),
            first_time: time.to_owned(),
            notes,
            ending,
            recorded: 1,
            counted: 0,
        }
    }

    /// Returns a row for each cause that a summary counts.
    pub(super) fn counted(summary: &Summary, time: &str) -> Vec<Self> {
        let server = summary.server.clone().map(|server| ServerFields {
            server,
            ..ServerFields::default()
        });
        let server = Flattened(server.map(Arc::new));
        let mut rows = Vec::new();
        for (cause, count) in summary.refusals() {
            let decision = Decision {
                server: server.clone(),
                caller: summary.caller.clone(),
                tool: summary.tool.clone(),
                reason: Some(cause.clone()),
                rule: summary.rule.clone(),
                ..Decision::default()
            };
            rows.push(Self {
                recorded: 0,
                counted: *count,
                ..Self::recorded(Box::new(decision), time, Vec::new())
            });
        }
        rows
    }

    pub(crate) fn count(&self) -> u64 {
        self.recorded.saturating_add(self.counted)
    }

    /// Returns `None` if the call had no valid token.
    pub(crate) fn caller(&self) -> Option<&CallerFields> {
        self.decision.caller.0.as_deref()
    }

    pub(crate) fn server(&self) -> Option<&str> {
        Some(&self.decision.server.0.as_ref()?.server)
    }

    pub(super) fn is_allowed(&self) -> bool {
        self.decision.reason.is_none()
    }

    pub(super) fn set_end(&mut self, end: CallEnd) {
        self.ending = match end {
            CallEnd::Recorded(record) => {
                self.notes.extend(record.notes());
                RowEnding::Outcome(Box::new(Outcome::from_object(record.root())))
            }
            CallEnd::NotRecorded => RowEnding::NotRecorded,
            CallEnd::Unknown => RowEnding::Unknown,
        };
    }

    /// Whether two refusals can share a row. Allowed calls never do, since each has its own outcome.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let left = &self.decision;
        let right = &other.decision;
        !self.is_allowed()
            && left.reason == right.reason
            && left.tool == right.tool
            && left.caller == right.caller
            && left.server == right.server
            && left.endpoint == right.endpoint
            && left.method == right.method
            && left.prompt == right.prompt
            && left.uri == right.uri
            && left.cause == right.cause
            && left.rule == right.rule
            && left.values == right.values
            && left.approval == right.approval
            && left.nearest == right.nearest
            && self.claimed_name() == other.claimed_name()
            && self.notes == other.notes
    }

    /// Returns the user that a refused token names. Anyone can write such a token.
    pub(crate) fn claimed_name(&self) -> Option<&Text> {
        let claims = &self.decision.unverified.as_ref()?.0;
        let claim = |wanted: &str| claims.iter().find(|(name, _)| name == wanted);
        let (_, name) = claim("user").or_else(|| claim("sub"))?;
        Some(name)
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.recorded += other.recorded;
        self.counted = self.counted.saturating_add(other.counted);
        if other.first_time < self.first_time {
            self.first_time = other.first_time;
        }
    }

    /// Returns whether these recorded refusals agree with all that a summary says of its own.
    fn fits_summary(&self, counted: &Self) -> bool {
        let decision = &self.decision;
        let cause = decision.cause.as_ref().or(decision.reason.as_ref());
        let is_same_party = match counted.caller() {
            Some(_) => self.server() == counted.server() && decision.tool == counted.decision.tool,
            // Such a summary is of every server, and of every name that a token claimed.
            None => self.claimed_name().is_none(),
        };
        self.recorded > 0
            && is_same_party
            && self.caller() == counted.caller()
            && cause == counted.decision.reason.as_ref()
            && decision.rule == counted.decision.rule
    }
}

/// Adds each row of counted refusals to the row of recorded ones that they repeat. If they could
/// repeat several rows, they keep their own. The result has the newest row first.
pub(super) fn merge_summaries(rows: Vec<DecisionRow>) -> Vec<DecisionRow> {
    let (summaries, mut rows): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.recorded == 0);
    for counted in summaries {
        let mut fitting = rows.iter_mut().filter(|row| row.fits_summary(&counted));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => only.merge(counted),
            _ => rows.push(counted),
        }
    }
    rows.sort_by(|left, right| right.time.cmp(&left.time));
    rows
}
