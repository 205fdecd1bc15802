//! Judging one message, and storing what it adds to the history.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use mcp_pep_policy::{CallSummary, Context, Judgement, MAX_RESULT_DEPTH, Origin};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::PersonHistory;
use mcp_pep_wire::answer::lookalike;
use mcp_pep_wire::json::{self, Depth, Document, Kind};

use super::{Judged, Verdict, needs_relabelling};
use crate::backend::BackendCaller;
use crate::cause::Cause;
use crate::ids::Expected;
use crate::message::RequestInfo;
use crate::recorder::ResultReport;
use crate::refusal::Refusal;
use crate::response::ResponseFilter;
use crate::runtime::RequestContext;

/// What judging needs of a response. It is a copy, since a stream goes on being polled meanwhile.
pub(super) struct Judge {
    pub(super) context: RequestContext,
    pub(super) caller: BackendCaller,
    pub(super) request: RequestInfo,
    pub(super) cause: Cause,
    pub(super) expected: Expected,
    shadow_summary: Option<Arc<CallSummary>>,
    /// This is false where only the shadow policy reads the message.
    is_enforced: bool,
}

fn parse(bytes: &[u8]) -> Result<Document<'_>, json::Error> {
    Document::parse_response(bytes, Depth::whole(MAX_RESULT_DEPTH))
}

pub(super) fn is_answer(message: json::Value<'_>) -> bool {
    message.get("result").is_some() || message.get("error").is_some()
}

impl Judge {
    pub(super) fn new(filter: &ResponseFilter, is_enforced: bool) -> Self {
        Self {
            context: filter.context.clone(),
            caller: filter.caller.clone(),
            request: filter.request.clone(),
            cause: filter.cause.clone(),
            expected: filter.answers.expected(),
            shadow_summary: filter.shadow_summary.clone(),
            is_enforced,
        }
    }

    pub(super) async fn run(self, message: Option<Bytes>) -> Judged {
        let mut report = ResultReport::default();
        let mut verdict = match message {
            Some(bytes) => self.judge_bytes(&bytes, &mut report).await,
            None => Verdict::Unchanged,
        };
        if !self.is_enforced {
            verdict = match self.relabel(&self.cause).await {
                Ok(()) => Verdict::Unchanged,
                Err(_) => Verdict::Failed(Refusal::LabelNotStored),
            };
        }
        Judged { verdict, report }
    }

    async fn judge_bytes(&self, bytes: &[u8], report: &mut ResultReport) -> Verdict {
        let error = match parse(bytes) {
            Ok(document) => return self.judge_document(&document, report).await,
            Err(error) => error,
        };
        // The caller gets the repaired text, so that it reads what was judged.
        if let Some(repaired) = json::repair_encoding(bytes)
            && let Ok(document) = parse(&repaired)
        {
            return match self.judge_document(&document, report).await {
                Verdict::Unchanged => Verdict::Changed(repaired.clone()),
                verdict => verdict,
            };
        }
        Verdict::Unreadable(format!(
            "a message is not strict JSON, and so cannot be judged ({})",
            error.fault
        ))
    }

    async fn judge_document(&self, document: &Document<'_>, report: &mut ResultReport) -> Verdict {
        let root = document.root();
        if root.kind() != Kind::Array {
            return self.judge_message(document, report).await;
        }
        // A server of 2025-03-26 may send several messages as one.
        let mut batch = Vec::new();
        for element in root.elements() {
            let Ok(message) = parse(element.raw().as_bytes()) else {
                continue;
            };
            match self.judge_message(&message, report).await {
                Verdict::Unchanged => batch.push(element.raw().as_bytes().to_vec()),
                Verdict::Changed(message) | Verdict::Refused(_, message) => batch.push(message),
                Verdict::Dropped => {}
                verdict @ (Verdict::Failed(_) | Verdict::Unreadable(_)) => return verdict,
            }
        }
        Verdict::Changed([b"[", &*batch.join(&b','), b"]"].concat())
    }

    async fn judge_message(&self, document: &Document<'_>, report: &mut ResultReport) -> Verdict {
        let message = document.root();
        if message.kind() != Kind::Object {
            return Verdict::Unreadable("a message is no JSON-RPC message".to_owned());
        }
        if let Some(name) = lookalike(message) {
            return Verdict::Unreadable(format!(
                "a message has a key that a client could take for `{name}`"
            ));
        }
        // A client could take it for either, and only one of them would be judged.
        if is_answer(message) && message.get("params").is_some() {
            return Verdict::Unreadable("a message is both an answer and a request".to_owned());
        }
        let cause = match self.cause_of(message).await {
            Ok(Some(cause)) => cause,
            Ok(None) => return Verdict::Dropped,
            Err(_) => return Verdict::Failed(Refusal::LabelNotStored),
        };
        let context = self.policy_context();
        self.judge_in_shadow(document, &context, report).await;
        if !self.is_enforced {
            return Verdict::Unchanged;
        }

        let mut judgement = self
            .context
            .policy()
            .judge(cause.origin(), &context, document);
        if !judgement.questions.is_empty()
            && let Some(call) = cause.summary()
        {
            let consulting = self.consult_authorizers(judgement, call, message, report);
            judgement = match Box::pin(consulting).await {
                Ok(judgement) => judgement,
                Err(refusal) => return self.refuse(message, refusal),
            };
        }
        let mut refusal = judgement
            .withheld
            .clone()
            .map(|withheld| Refusal::ResultDenied(withheld.into()));
        if refusal.is_none()
            && self
                .store(&judgement, &cause, message, report)
                .await
                .is_err()
        {
            refusal = Some(Refusal::LabelNotStored);
        }
        for act in judgement.acts {
            act.add_to(&mut report.acts);
        }
        match (refusal, judgement.edited) {
            (Some(refusal), _) => self.refuse(message, refusal),
            (None, Some(edited)) => Verdict::Changed(edited.into_bytes()),
            (None, None) => Verdict::Unchanged,
        }
    }

    /// What becomes of a message that the caller must not get.
    fn refuse(&self, message: json::Value<'_>, refusal: Refusal) -> Verdict {
        if is_answer(message) {
            let mut request = self.request.clone();
            request.id = message.get("id").map(|id| id.raw().into());
            let answer = refusal.to_message(&request).into_bytes();
            return Verdict::Refused(refusal, answer);
        }
        match refusal {
            Refusal::ResultDenied(_) => Verdict::Dropped,
            refusal => Verdict::Failed(refusal),
        }
    }

    /// Fails if a label cannot be stored. A known value that is lost only has a person asked again.
    async fn store(
        &self,
        judgement: &Judgement,
        cause: &Cause,
        message: json::Value<'_>,
        report: &mut ResultReport,
    ) -> Result<(), StoreError> {
        if is_answer(message) || message.at(&["params", "result"]).is_some() {
            self.relabel(cause).await?;
        }
        if judgement.labels.is_empty() && judgement.known.is_empty() {
            return Ok(());
        }
        let context = self.policy_context();
        let history = self.history();
        self.context
            .give_labels(&history, &judgement.labels, cause.summary(), &context)
            .await?;
        report.labels.extend(judgement.labels.iter().cloned());
        for known in &judgement.known {
            if history.add_known(known, &context).await.is_ok() {
                report
                    .known
                    .push((known.source.name.as_str().into(), known.values.len() as u64));
            }
        }
        Ok(())
    }

    async fn relabel(&self, cause: &Cause) -> Result<(), StoreError> {
        let Some(summary) = cause.summary().filter(|summary| needs_relabelling(summary)) else {
            return Ok(());
        };
        let context = self.policy_context();
        self.context
            .give_labels(&self.history(), &summary.labels, Some(summary), &context)
            .await
    }

    /// Nothing that fails here reaches the caller.
    async fn judge_in_shadow(
        &self,
        message: &Document<'_>,
        context: &Context<'_>,
        report: &mut ResultReport,
    ) {
        let summary = self
            .shadow_summary
            .as_deref()
            .filter(|summary| summary.needs_reading);
        let (Some(policy), Some(summary)) = (self.context.shadow_policy(), summary) else {
            return;
        };
        let judgement = policy.judge(Origin::Call(summary), context, message);
        let history = self.history().shadow();
        self.context
            .give_labels(&history, &judgement.labels, Some(summary), context)
            .await
            .ok();
        for known in &judgement.known {
            history.add_known(known, context).await.ok();
        }
        for act in judgement.acts {
            act.add_to(&mut report.shadow_acts);
        }
    }

    fn history(&self) -> PersonHistory<'_> {
        self.context.history_of(&self.caller.identity.caller)
    }

    pub(super) fn policy_context(&self) -> Context<'_> {
        self.context
            .policy_context(&self.caller.identity, Timestamp::now())
    }
}
