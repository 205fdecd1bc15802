//! Reporting how a call ended.

use http::StatusCode;
use mcp_pep_audit::record::{Outcome, OutcomeKind, Record};
use mcp_pep_wire::skim::ResponseKind;
use opentelemetry::KeyValue;

use super::{CallRecorder, Stage};
use crate::refusal::Refusal;
use crate::telemetry::{Failure, Labels, Timings};

/// These JSON-RPC codes are labels of their own. A server could invent others without end.
const KNOWN_ERROR_CODES: [&str; 9] = [
    "-32700", "-32600", "-32601", "-32602", "-32603", "-32002", "-32020", "-32021", "-32022",
];

/// How a call ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CallEnd<'a> {
    Answered(ResponseKind),
    /// The HTTP response had no JSON-RPC answer in it, or a result under an error status.
    Status(StatusCode),
    /// A stream ended with no answer, for this reason.
    Closed(&'static str),
    Failed(&'a Refusal),
    HangUp,
}

impl CallEnd<'_> {
    pub(crate) fn of_response(kind: Option<ResponseKind>, status: StatusCode) -> Self {
        match kind {
            // A client takes an error status for a failure, whatever the body says.
            Some(ResponseKind::Result | ResponseKind::Unfinished) if !status.is_success() => {
                Self::Status(status)
            }
            Some(kind) => Self::Answered(kind),
            None => Self::Status(status),
        }
    }

    fn kind(self) -> OutcomeKind {
        match self {
            Self::Answered(ResponseKind::Result | ResponseKind::Unfinished) => OutcomeKind::Result,
            Self::Answered(ResponseKind::ToolError) => OutcomeKind::ToolError,
            Self::Answered(ResponseKind::Error(_)) => OutcomeKind::Error,
            Self::Status(status) if status.is_success() => OutcomeKind::Accepted,
            Self::Status(_) => OutcomeKind::HttpError,
            Self::Closed(_) => OutcomeKind::Closed,
            Self::Failed(Refusal::UpstreamTimeout { .. }) => OutcomeKind::Timeout,
            Self::Failed(Refusal::NotMcp(answer)) if !answer.status.is_success() => {
                OutcomeKind::HttpError
            }
            Self::Failed(_) => OutcomeKind::Failed,
            Self::HangUp => OutcomeKind::HangUp,
        }
    }

    /// The `error.type` label, which comes from a fixed set.
    fn error_type(self) -> Option<&'static str> {
        match self {
            Self::Answered(ResponseKind::Result | ResponseKind::Unfinished) | Self::Closed(_) => {
                None
            }
            Self::Answered(ResponseKind::ToolError) => Some("tool_error"),
            Self::Answered(ResponseKind::Error(code)) => {
                let known = KNOWN_ERROR_CODES
                    .into_iter()
                    .find(|known| known.parse() == Ok(code));
                Some(known.unwrap_or("_OTHER"))
            }
            Self::Status(status) if status.is_success() => None,
            Self::Status(status) if status.is_server_error() => Some("http_5xx"),
            Self::Status(_) => Some("http_4xx"),
            Self::Failed(refusal) => Some(refusal.wire_format().reason),
            Self::HangUp => Some("hang_up"),
        }
    }
}

impl CallRecorder {
    /// Only the first end of a call counts.
    pub(crate) fn finish(&mut self, end: CallEnd<'_>) {
        let was_allowed = match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Finished => return,
            Stage::Allowed => true,
            Stage::Undecided(_) | Stage::Refused => false,
        };
        let timings = Timings {
            whole: self.started.elapsed(),
            until_sent: self.sent_at.map(|sent| sent - self.started),
        };
        if was_allowed {
            let outcome = self.outcome(end, &timings);
            if let Some(approval_id) = self.approval_id.take() {
                self.save_ending(approval_id, &outcome);
            }
            self.services.trail.append(&Record::Outcome(outcome));
        }
        let labels = Labels {
            server: &self.server.server,
            method: self.method_label,
            tool: self.tool_label.as_deref(),
            error: end.error_type(),
        };
        self.services.metrics.operation(labels, &timings);
        self.end_spans(end, was_allowed);
    }

    fn outcome(&mut self, end: CallEnd<'_>, timings: &Timings) -> Outcome {
        let at_upstream = timings
            .until_sent
            .map(|until_sent| timings.whole.saturating_sub(until_sent));
        let mut outcome = Outcome {
            call_id: self.request.call_id.clone(),
            session: self.new_session.take(),
            outcome: Some(end.kind()),
            duration_us: timings.whole.as_micros() as u64,
            upstream_us: at_upstream.map(|time| time.as_micros() as u64),
            ..Outcome::default()
        };
        if let Some(report) = self.results.take() {
            report.write_to(&mut outcome);
        }
        match end {
            CallEnd::Answered(ResponseKind::Error(code)) => outcome.code = Some(code),
            CallEnd::Answered(ResponseKind::Unfinished) => {
                outcome.reason = Some(Outcome::UNFINISHED.into())
            }
            CallEnd::Status(status) => outcome.status = Some(status.as_u16().into()),
            CallEnd::Closed(reason) => outcome.reason = Some(reason.into()),
            CallEnd::Failed(refusal) => {
                outcome.reason = Some(refusal.wire_format().reason.into());
                outcome.sent = Some(refusal.sent().unwrap_or(self.sent_at.is_some()));
                if let Refusal::ResultDenied(_) = refusal {
                    outcome.rule = refusal.rule().map(Into::into);
                }
                if let Refusal::NotMcp(answer) = refusal {
                    outcome.status = Some(answer.status.as_u16().into());
                }
            }
            CallEnd::Answered(_) | CallEnd::HangUp => {}
        }
        outcome
    }

    fn end_spans(&mut self, end: CallEnd<'_>, was_allowed: bool) {
        let Some(trace) = &mut self.trace else { return };
        if was_allowed && let CallEnd::Failed(refusal) = end {
            trace.note(|| {
                [KeyValue::new(
                    "mcp_pep.reason",
                    refusal.wire_format().reason,
                )]
            });
        }
        trace.end(|| {
            let of_upstream = match end {
                CallEnd::Answered(ResponseKind::Error(code)) => Some(Failure::Code(code)),
                _ => end.error_type().map(Failure::Named),
            };
            match end {
                CallEnd::Failed(refusal) => {
                    (Some(refusal.span_failure(&self.request)), of_upstream)
                }
                _ => (of_upstream, of_upstream),
            }
        });
    }
}
