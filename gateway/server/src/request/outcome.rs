//! A call's decision and outcome, told once to the audit trail, the metrics and the trace.

use http::{Response, StatusCode};
use mcp_pep_policy::Denial;
use mcp_pep_wire::skim::ResponseKind;
use opentelemetry::KeyValue;

use super::Exchange;
use crate::audit::{Recorded, RefusalKind, truncated};
use crate::body::{Body, json_response};
use crate::refusal::{Outage, Refusal};
use crate::telemetry::{Failure, Labels, Timings};
use mcp_pep_wire::json::ObjectWriter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Arriving,
    Allowed,
    Over,
}

/// How an allowed call ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome<'a> {
    Answered(ResponseKind),
    /// An HTTP answer that holds no JSON-RPC one.
    Status(StatusCode),
    /// A stream that ended with no answer, and why.
    Closed(&'static str),
    Failed(&'a Refusal),
    HangUp,
}

impl Outcome<'_> {
    /// Its name in the record, and its `error.type` from a fixed set.
    fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Answered(ResponseKind::Result) => ("result", None),
            Self::Answered(ResponseKind::ToolError) => ("tool_error", Some("tool_error")),
            Self::Answered(ResponseKind::Error(code)) => {
                const KNOWN: [&str; 9] = [
                    "-32700", "-32600", "-32601", "-32602", "-32603", "-32002", "-32020", "-32021",
                    "-32022",
                ];
                (
                    "error",
                    Some(
                        KNOWN
                            .into_iter()
                            .find(|known| known.parse() == Ok(code))
                            .unwrap_or("_OTHER"),
                    ),
                )
            }
            Self::Status(status) if status.is_success() => ("accepted", None),
            Self::Status(status) => (
                "http_error",
                Some(if status.is_server_error() {
                    "http_5xx"
                } else {
                    "http_4xx"
                }),
            ),
            Self::Closed(_) => ("closed", None),
            Self::Failed(refusal @ Refusal::UpstreamTimeout { .. }) => {
                ("timeout", Some(refusal.wire_format().reason))
            }
            Self::Failed(refusal) => ("failed", Some(refusal.wire_format().reason)),
            Self::HangUp => ("hang_up", Some("hang_up")),
        }
    }
}

impl Exchange {
    fn note_decision(&mut self, reason: Option<&'static str>, rule: Option<&str>) {
        let decision = if reason.is_some() { "deny" } else { "allow" };
        if let Some(lists) = self.long_lists.take() {
            self.audit_record.extend(
                if reason.is_some() {
                    &lists.if_refused
                } else {
                    &lists.if_allowed
                }
                .members(),
            );
        }
        self.audit_record
            .word("decision", decision)
            .optional_text("reason", reason)
            .optional_text("rule", rule);
        self.gateway
            .metrics
            .decision(&self.route.config.name, reason, rule);
        self.trace.note(|| {
            let (server, call_id) = (
                Some(self.route.config.name.as_str()),
                Some(self.asked.call_id.as_str()),
            );
            let texts = [
                ("mcp_pep.server", server),
                ("mcp_pep.call_id", call_id),
                ("mcp_pep.decision", Some(decision)),
                ("mcp_pep.reason", reason),
                ("mcp_pep.rule", rule),
            ];
            texts
                .into_iter()
                .filter_map(|(key, text)| Some(KeyValue::new(key, text?.to_owned())))
                .collect()
        });
    }

    pub(super) async fn record_allowed(&mut self, rule: Option<&str>) -> Result<Recorded, Refusal> {
        if !self.gateway.trail.is_healthy() {
            return Err(Outage::Audit.into());
        }
        self.note_decision(None, rule);
        let seq = self.gateway.trail.append("decision", &self.audit_record);
        self.stage = Stage::Allowed;
        self.audit_record
            .clear()
            .word("call_id", &self.asked.call_id);
        Ok(self.gateway.trail.commit(seq, self.deadline).await?)
    }

    /// With no result, the message is accepted and goes no further.
    pub(super) async fn answer(
        &mut self,
        result: Option<ObjectWriter>,
    ) -> Result<Response<Body>, Refusal> {
        self.record_allowed(None).await?;
        self.conclude(if result.is_some() {
            Outcome::Answered(ResponseKind::Result)
        } else {
            Outcome::Status(StatusCode::ACCEPTED)
        });
        let accepted = || json_response(StatusCode::ACCEPTED, "");
        Ok(result.map_or_else(accepted, |result| {
            json_response(StatusCode::OK, self.asked.result(result))
        }))
    }

    pub(crate) async fn refuse(&mut self, refusal: Refusal) -> Response<Body> {
        let seq = self.record_refused(&refusal);
        self.conclude(Outcome::Failed(&refusal));
        if !refusal.sent().unwrap_or(self.sent_at.is_some())
            && let Some(giving_back) = self.reservations.give_back(&self.gateway)
        {
            // A task of its own finishes this, even if the client hangs up or the deadline passes.
            tokio::time::timeout_at(self.deadline, tokio::spawn(giving_back))
                .await
                .ok();
        }
        if let Some(seq) = seq {
            // The call is refused whether or not this write succeeds.
            self.gateway.trail.commit(seq, self.deadline).await.ok();
        }
        refusal.to_response(&self.asked, &self.route.metadata)
    }

    fn record_refused(&mut self, refusal: &Refusal) -> Option<u64> {
        if self.stage != Stage::Arriving {
            return None;
        }
        let reason = refusal.wire_format().reason;
        self.note_decision(Some(reason), refusal.rule());
        let rejection = if let Refusal::Unauthenticated(rejection) = refusal {
            Some(rejection)
        } else {
            None
        };
        let cause = rejection.map_or(reason, |rejection| rejection.cause.wording().0);
        if self.count_instead_of_recording(cause, refusal.rule()) {
            return None;
        }
        match (refusal, rejection) {
            (_, Some(rejection)) => {
                let mut claims = ObjectWriter::default();
                for (name, text) in &rejection.unverified {
                    claims.text(name, text);
                }
                self.audit_record
                    .text("cause", cause)
                    .text("detail", &rejection.detail)
                    .object("unverified", claims)
            }
            (
                Refusal::Policy(Denial::Denied { .. })
                | Refusal::RateLimited { .. }
                | Refusal::BudgetExhausted { .. }
                | Refusal::ApprovalPending { .. }
                | Refusal::ApprovalRejected { .. },
                _,
            ) => &mut self.audit_record,
            _ => self
                .audit_record
                .text("detail", &truncated(&refusal.message())),
        };
        Some(self.gateway.trail.append("decision", &self.audit_record))
    }

    /// Returns whether the refusal was only counted, for a later summary.
    fn count_instead_of_recording(&self, cause: &'static str, rule: Option<&str>) -> bool {
        let trail = &self.gateway.trail;
        let caller = self.identity.as_ref().map(|identity| identity.owner);
        let kind = RefusalKind {
            caller,
            cause,
            rule: rule.map(Into::into),
        };
        if self.needs_own_record || (trail.is_healthy() && trail.refusal_limiter.allows(&kind)) {
            return false;
        }
        trail.refusal_limiter.count(kind, 1, || {
            let mut subject = ObjectWriter::default();
            subject.text("server", &self.route.config.name);
            if let Some(identity) = &self.identity {
                subject.extend(&identity.audit_fields);
            }
            subject
        });
        true
    }

    /// An authenticated call that ended before its decision was never forwarded.
    fn record_abandoned(&mut self, reason: &'static str) {
        self.note_decision(Some(reason), None);
        if !self.count_instead_of_recording(reason, None) {
            self.gateway.trail.append("decision", &self.audit_record);
        }
    }

    /// Only the first outcome of a call counts.
    pub(crate) fn conclude(&mut self, outcome: Outcome<'_>) {
        let stage = std::mem::replace(&mut self.stage, Stage::Over);
        if stage == Stage::Over {
            return;
        }
        let (name, error) = outcome.names();
        let timings = Timings {
            whole: self.started.elapsed(),
            until_sent: self.sent_at.map(|sent| sent - self.started),
        };
        let code = match outcome {
            Outcome::Answered(ResponseKind::Error(code)) => Some(code),
            _ => None,
        };
        if stage == Stage::Allowed {
            let audit_record = self.audit_record.word("outcome", name);
            match (outcome, code) {
                (_, Some(code)) => audit_record.number("code", code),
                (Outcome::Status(status), _) => audit_record.number("status", status.as_u16()),
                (Outcome::Closed(why), _) => audit_record.text("reason", why),
                (Outcome::Failed(refusal), _) => audit_record
                    .optional_text("reason", error)
                    .flag("sent", refusal.sent().unwrap_or(self.sent_at.is_some())),
                _ => audit_record,
            };
            audit_record.number("duration_us", timings.whole.as_micros() as u64);
            if let Some(until_sent) = timings.until_sent {
                audit_record.number(
                    "upstream_us",
                    timings.whole.saturating_sub(until_sent).as_micros() as u64,
                );
            }
            self.gateway.trail.append("outcome", audit_record);
        }
        let labels = Labels {
            server: &self.route.config.name,
            method: self.method_label,
            tool: self.tool_label.as_deref(),
            error,
        };
        self.gateway.metrics.operation(labels, &timings);
        if let (Stage::Allowed, Outcome::Failed(refusal)) = (stage, outcome) {
            self.trace.note(|| {
                vec![KeyValue::new(
                    "mcp_pep.reason",
                    refusal.wire_format().reason,
                )]
            });
        }
        self.trace.end(|| {
            let upstream = code.map(Failure::Code).or(error.map(Failure::Named));
            let Outcome::Failed(refusal) = outcome else {
                return (upstream, upstream);
            };
            (Some(refusal.as_told(&self.asked)), upstream)
        });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.sent_at.is_none()
            && let Some(giving_back) = self.reservations.give_back(&self.gateway)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(giving_back);
        }
        let is_stopping = self.stage != Stage::Over && self.gateway.is_stopped();
        if self.stage == Stage::Arriving && self.identity.is_some() {
            self.describe(&http::HeaderMap::new(), None, None);
            self.record_abandoned(if is_stopping { "shutdown" } else { "hang_up" });
        }
        self.conclude(if is_stopping {
            Outcome::Closed("shutdown")
        } else {
            Outcome::HangUp
        });
    }
}
