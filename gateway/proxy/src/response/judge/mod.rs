//! Judging each message of a response by the policy's `results`, `labels` and `known`. This comes
//! before every other edit, and what it adds to the history is stored before the message is released.

mod attribution;
mod authorizers;
mod message;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use mcp_pep_policy::CallSummary;
use mcp_pep_wire::Method;
use mcp_pep_wire::skim::{Skimmer, summarise};

use super::ResponseFilter;
use crate::cause::Cause;
use crate::recorder::ResultReport;
use crate::refusal::Refusal;
use message::Judge;

/// A call's labels are stored before it is sent. An answer that comes later than this stores them
/// again, since they may have been cleared, or have expired, meanwhile.
const RELABEL_AFTER: SignedDuration = SignedDuration::from_millis(500);

/// What becomes of one message.
pub(super) enum Verdict {
    Unchanged,
    Changed(Vec<u8>),
    /// A refusal takes the place of the answer. The message says so under the server's id for it.
    Refused(Refusal, Vec<u8>),
    /// The message is left out, and the response goes on.
    Dropped,
    /// The response cannot go on.
    Failed(Refusal),
    /// The message cannot be judged, for this reason.
    Unreadable(String),
}

pub(super) struct Judged {
    pub(super) verdict: Verdict,
    pub(super) report: ResultReport,
}

impl ResponseFilter {
    /// Whether anything in the response may have to be judged.
    #[inline]
    pub(super) fn is_judged(&self) -> bool {
        self.context.policy().judges_results() || self.shadow_summary.is_some()
    }

    /// Whether the answer must be judged. Notifications and the server's own requests always are.
    pub(crate) fn judges_answer(&self) -> bool {
        if !self.context.policy().judges_results() {
            return false;
        }
        match &self.cause {
            Cause::Call(summary) => summary.needs_reading,
            Cause::ForgottenCall => true,
            // With no method, this is a GET stream, on which any call's answer may come.
            Cause::Other => matches!(
                self.request.method,
                None | Some(
                    Method::Listen
                        | Method::Complete
                        | Method::ListTasks
                        | Method::CancelTask
                        | Method::UpdateTask
                )
            ),
        }
    }

    pub(super) fn shadow_reads_answer(&self) -> bool {
        self.shadow_summary
            .as_ref()
            .is_some_and(|summary| summary.needs_reading)
    }

    /// Judges one whole message. Returns `None` where there is nothing to do. `skimmer` has read
    /// the message, where it was skimmed as it came.
    pub(super) fn judge(
        &self,
        message: Bytes,
        skimmer: Option<&Skimmer>,
    ) -> Option<impl Future<Output = Judged> + use<>> {
        if message.trim_ascii().is_empty() {
            return None;
        }
        let summary = || skimmer.map_or_else(|| summarise(&message), Skimmer::summary);
        let is_enforced = self.judges_answer()
            || (self.context.policy().judges_results() && summary().response_kind.is_none());
        let is_read = is_enforced || self.shadow_reads_answer();
        let is_due = is_read || self.cause.summary().is_some_and(needs_relabelling);
        is_due.then(|| Judge::new(self, is_enforced).run(is_read.then_some(message)))
    }

    /// What must be done before an answer streams through unread.
    pub(super) fn before_streaming(&self) -> Option<impl Future<Output = Judged> + use<>> {
        let is_due = self.cause.summary().is_some_and(needs_relabelling);
        is_due.then(|| Judge::new(self, false).run(None))
    }
}

fn needs_relabelling(summary: &CallSummary) -> bool {
    !summary.labels.is_empty() && Timestamp::now().duration_since(summary.made_at) > RELABEL_AFTER
}
