//! Writing a call's decision.

use http::HeaderMap;
use mcp_pep_audit::record::{Decision, NearestRule, Pairs, Record, Summary, Text, Verdict};
use mcp_pep_audit::writer::{RefusalKind, Trail, TrailUnavailable};
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{Context, Denial, Selection, Target};
use opentelemetry::KeyValue;

use super::description::attribute;
use super::{CallRecorder, Stage};
use crate::refusal::Refusal;

impl CallRecorder {
    pub(crate) fn set_needs_own_record(&mut self, needs_own_record: bool) {
        self.needs_own_record = needs_own_record;
    }

    /// Adds the reasons why the selected rules refuse the call. The caller is never told these.
    #[cold]
    pub(crate) fn note_nearest_rules(
        &mut self,
        selected: Option<(Target<'_>, &Selection<'_>)>,
        context: &Context<'_>,
        refusal: &Refusal,
    ) {
        let (Some((_, selection)), Refusal::Policy(denial)) = (selected, refusal) else {
            return;
        };
        let misses = selection.near_misses(context, denial);
        let nearest = misses.map(|misses| misses.iter().map(NearestRule::from).collect());
        self.note(|decision| decision.nearest = nearest);
    }

    /// Adds the decision to the trail, and returns the number of its record.
    pub(crate) fn record_allowed(&mut self, rule: Option<&str>) -> Result<u64, TrailUnavailable> {
        if !self.services.trail.is_healthy() {
            return Err(TrailUnavailable);
        }
        let decision = self.take_decision(None, rule).ok_or(TrailUnavailable)?;
        self.stage = Stage::Allowed;
        Ok(self.services.trail.append(&Record::Decision(decision)))
    }

    pub(crate) fn trail(&self) -> &Trail {
        &self.services.trail
    }

    /// Ends the call with a refusal. Returns the number of the decision's record, unless the call
    /// had been allowed before, or the refusal was only counted.
    pub(crate) fn record_refused(&mut self, refusal: &Refusal) -> Option<u64> {
        let reason = refusal.wire_format().reason;
        let mut seq = None;
        if let Some(mut decision) = self.take_decision(Some(reason), refusal.rule()) {
            let cause = match refusal {
                Refusal::Unauthenticated(rejection) => rejection.cause.code_and_message().0,
                _ => reason,
            };
            if !self.count_instead_of_recording(&decision, cause) {
                explain(&mut decision, refusal);
                seq = Some(self.services.trail.append(&Record::Decision(decision)));
            }
        }
        self.finish(super::CallEnd::Failed(refusal));
        seq
    }

    /// An authenticated call that ended before its decision was never forwarded.
    pub(super) fn record_abandoned(&mut self, reason: &'static str) {
        self.describe(&HeaderMap::new(), None, None);
        if let Some(decision) = self.take_decision(Some(reason), None)
            && !self.count_instead_of_recording(&decision, reason)
        {
            self.services.trail.append(&Record::Decision(decision));
        }
    }

    /// Completes the record, and tells the metrics and the span. A decision with no `reason` is an
    /// allow. Returns `None` if the call has a decision already.
    fn take_decision(
        &mut self,
        reason: Option<&'static str>,
        rule: Option<&str>,
    ) -> Option<Box<Decision>> {
        let mut decision = match std::mem::replace(&mut self.stage, Stage::Refused) {
            Stage::Undecided(decision) => decision,
            decided => {
                self.stage = decided;
                return None;
            }
        };
        let verdict = if reason.is_some() {
            Verdict::Deny
        } else {
            Verdict::Allow
        };
        decision.set_verdict(verdict);
        decision.reason = reason.map(Text::const_new);
        decision.rule = rule.map(Text::from);

        let server = self.server.server.as_str();
        self.services.metrics.decision(server, reason, rule);
        if let Some(trace) = &mut self.trace {
            trace.note(|| {
                let attributes = [
                    Some(attribute("mcp_pep.server", server)),
                    Some(attribute("mcp_pep.call_id", &decision.call_id)),
                    Some(KeyValue::new("mcp_pep.decision", verdict.name())),
                    reason.map(|reason| KeyValue::new("mcp_pep.reason", reason)),
                    rule.map(|rule| attribute("mcp_pep.rule", rule)),
                ];
                attributes.into_iter().flatten()
            });
        }
        Some(decision)
    }

    /// Returns whether the refusal was only counted, for a later summary.
    fn count_instead_of_recording(&self, decision: &Decision, cause: &'static str) -> bool {
        let trail = &self.services.trail;
        let kind = RefusalKind {
            caller: self.owner,
            cause,
            rule: decision.rule.clone(),
        };
        if self.needs_own_record || (trail.is_healthy() && trail.refusal_limiter.allows(&kind)) {
            return false;
        }
        let tool = decision.tool.as_deref();
        trail.refusal_limiter.count(kind, 1, tool, || Summary {
            server: Some(self.server.server.clone()),
            caller: decision.caller.clone(),
            ..Summary::default()
        });
        true
    }
}

fn explain(decision: &mut Decision, refusal: &Refusal) {
    match refusal {
        Refusal::Unauthenticated(rejection) => {
            let claims = rejection
                .unverified
                .iter()
                .map(|(name, text)| (Text::from(*name), Text::from(text)));
            decision.cause = Some(rejection.cause.code_and_message().0.into());
            decision.detail = Some(Text::from(&rejection.detail));
            decision.unverified = Some(Pairs(claims.collect()));
        }
        // The rule's name explains these.
        Refusal::Policy(Denial::Denied { .. })
        | Refusal::RateLimited { .. }
        | Refusal::BudgetExhausted { .. }
        | Refusal::ApprovalPending { .. }
        | Refusal::ApprovalRejected { .. } => {}
        Refusal::Policy(denial) => {
            decision.detail = Some(truncated(&denial.message_for_record()).into());
        }
        _ => decision.detail = Some(truncated(&refusal.message()).into()),
    }
}
