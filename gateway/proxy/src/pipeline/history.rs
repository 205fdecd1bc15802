//! The caller's history: reading it before the decision, and adding to it before the call is sent.

use mcp_pep_audit::record::Text;
use mcp_pep_policy::{CallSummary, History, Policy};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::{LabelEntry, Recalled};

use super::{Call, DecisionDetails};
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

/// Stores the labels that the call gives whatever its result. Once it is sent, the server may
/// answer on any of the caller's streams, so this cannot wait for the response.
pub(super) async fn give_labels(
    call: &Call<'_>,
    decision_details: &DecisionDetails,
    recorder: &mut CallRecorder,
) -> Result<(), Refusal> {
    let gives_labels = |summary: &&CallSummary| !summary.labels.is_empty();
    let request = call.context;
    let context = call.policy_context(call.now);
    if let Some(summary) = decision_details.summary.as_deref().filter(gives_labels) {
        let history = request.history_of(context.caller);
        let giving = request.give_labels(&history, &summary.labels, Some(summary), &context);
        call.deadline.before_send_boxed(giving).await??;
        recorder.note_labels_of_call(&summary.labels);
    }
    if let Some(summary) = decision_details
        .shadow_summary
        .as_deref()
        .filter(gives_labels)
    {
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
