//! The caller's history: reading it before the decision, and adding to it before the call is sent.

use std::sync::Arc;

use mcp_pep_audit::record::Text;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_policy::{CallSummary, History, Policy, Question};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::{LabelEntry, Recalled};
use mcp_pep_wire::{Method, Subject};

use super::Call;
use crate::cause::Cause;
use crate::clearance::PolicyQuery;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

/// The history that the live and the shadow policy read for one call.
#[derive(Default)]
pub(super) struct Histories {
    pub(super) live: History,
    pub(super) shadow: History,
    pub(super) labels: Vec<LabelEntry>,
}

/// What the steps after the decision need from it. A call has this only if there is a shadow policy,
/// or a policy reads history or judges results.
pub(super) struct DecisionDetails {
    /// The caller's labels, for an approver to see.
    pub(super) labels: Vec<LabelEntry>,
    pub(super) summary: Option<Arc<CallSummary>>,
    pub(super) shadow_summary: Option<Arc<CallSummary>>,
    /// What the shadow policy would ask its authorizers.
    pub(super) shadow_questions: Vec<Question>,
}

pub(super) fn is_read_for(call: &Call<'_>) -> bool {
    call.context.policy().reads_history()
        || call
            .context
            .shadow_policy()
            .is_some_and(Policy::reads_history)
}

/// Reads what the rules about this call will ask for. Most ask for nothing, and never touch the store.
pub(super) async fn read(
    call: &Call<'_>,
    written: &PolicyQuery<'_>,
) -> Result<Box<Histories>, Refusal> {
    let mut histories = Box::<Histories>::default();
    if let Some(recalled) = read_selected(call, written).await? {
        histories.live = recalled.history;
        histories.labels = recalled.labels;
    }
    if let Some(policy) = call.context.shadow_policy() {
        // A shadow policy refuses nothing. Its own rules are unknown if this fails.
        histories.shadow = Box::pin(read_shadow(call, policy))
            .await
            .unwrap_or_default();
    }
    Ok(histories)
}

pub(super) async fn read_live(call: &Call<'_>) -> Result<Option<Recalled>, StoreError> {
    let written = PolicyQuery::new(call.backend().settings.written_policy(), call.message);
    read_selected(call, &written).await
}

/// `written` has the rules of the policy as it is written, whether or not that is enforced.
async fn read_selected(
    call: &Call<'_>,
    written: &PolicyQuery<'_>,
) -> Result<Option<Recalled>, StoreError> {
    let context = call.policy_context(call.now);
    let query = written.history_reads(&context);
    if query.is_empty() {
        return Ok(None);
    }
    let history = call.context.history_of(context.caller);
    let sets = &call.context.endpoint.common.known_sets;
    history.recall(&query, sets, &context).await.map(Some)
}

/// A shadow policy sees the live history, and what shadow policies would have added to it.
async fn read_shadow(call: &Call<'_>, policy: &Policy) -> Result<History, StoreError> {
    let context = call.policy_context(call.now);
    let query = PolicyQuery::new(policy, call.message).history_reads(&context);
    if query.is_empty() {
        return Ok(History::default());
    }
    let common = &call.context.endpoint.common;
    let live = call.context.history_of(context.caller);
    let mut history = live
        .recall(&query, &common.known_sets, &context)
        .await?
        .history;
    let added = live
        .shadow()
        .recall(&query, &common.shadow_known_sets, &context)
        .await?;
    history.include(added.history);
    Ok(history)
}

/// The call whose result the response to this request will carry.
pub(super) async fn cause(
    call: &Call<'_>,
    decision_details: Option<&DecisionDetails>,
) -> Result<Cause, Refusal> {
    if let Some(summary) = decision_details.and_then(|details| details.summary.clone()) {
        return Ok(Cause::Call(summary));
    }
    let context = call.context;
    if matches!(call.method(), Some(Method::GetTask | Method::TaskResult))
        && context.policy().judges_results()
        && let Some(Subject::Task(sealed)) = call.message.map(|message| &message.subject)
    {
        let task = context
            .keys()
            .sealer
            .open(SealKind::Task, call.owner(), sealed.as_bytes());
        let task = String::from_utf8(task.ok_or(Refusal::UnknownTask)?)
            .map_err(|_| Refusal::UnknownTask)?;
        let loading = Cause::of_task(
            context.store(),
            context.keys(),
            context.policy(),
            call.owner(),
            &task,
        );
        return Ok(call.deadline.before_send_boxed(loading).await??);
    }
    Ok(Cause::Other)
}

/// Stores the labels that the call gives whatever its result. Once it is sent, the server may
/// answer on any of the caller's streams, so this cannot wait for the response.
pub(super) async fn give_labels(
    call: &Call<'_>,
    decision_details: &DecisionDetails,
    recorder: &mut CallRecorder,
) -> Result<(), Refusal> {
    let is_given = |summary: &&CallSummary| !summary.labels.is_empty();
    let request = call.context;
    let context = call.policy_context(call.now);
    if let Some(summary) = decision_details.summary.as_deref().filter(is_given) {
        let history = request.history_of(context.caller);
        let giving = request.give_labels(&history, &summary.labels, Some(summary), &context);
        call.deadline.before_send_boxed(giving).await??;
        recorder.note_labels_of_call(&summary.labels);
    }
    if let Some(summary) = decision_details.shadow_summary.as_deref().filter(is_given) {
        let history = request.history_of(context.caller).shadow();
        let giving = request.give_labels(&history, &summary.labels, Some(summary), &context);
        call.deadline.before_send_boxed(giving).await?.ok();
    }
    Ok(())
}

impl Histories {
    pub(super) fn note_in(&self, recorder: &mut CallRecorder) {
        if let Some(labels) = &self.live.labels {
            recorder
                .note(|decision| decision.labels = Some(labels.iter().map(Text::from).collect()));
        }
    }
}
